// The timelines that C++ reduced, unpacked, and searched by time.

/** Columns arrive as the differences between neighbours. */
function summed(differences, start = 0) {
  let total = start;
  return differences.map((difference) => (total += difference));
}

const summedColumns = (columns) =>
  Object.fromEntries(Object.entries(columns).map(([name, column]) => [name, summed(column)]));

function unpackSeries(packed, shift) {
  const { step, allocated, low, reserved, line } = packed;
  const series = { ...packed, ...summedColumns({ step, allocated, low, reserved, line }) };
  series.time = summed(packed.time, shift);
  series.parts = packed.parts.map((column) => summed(column));
  series.peak = series.allocated.indexOf(largest(series.allocated));
  return series;
}

/** `origin` is the moment that is to be time 0. */
function unpackTimeline(packed, origin) {
  return {
    ...packed,
    series: packed.series.map((series) => unpackSeries(series, packed.started - origin)),
    stages: summedColumns(packed.stages),
    steps: summedColumns(packed.steps),
  };
}

/** The last place whose time is not after `time`, or -1. */
function placeAt(times, time) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] <= time) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** The highest level that holds at some moment from `begin` to `end`, or -1. */
function highestBetween(series, begin, end) {
  let best = placeAt(series.time, begin);
  for (let at = best + 1; at < series.time.length && series.time[at] <= end; at += 1) {
    if (best < 0 || series.allocated[at] > series.allocated[best]) best = at;
  }
  return best;
}

/**
 * What to draw from `begin` to `end`. Levels that share one of the `columns` are drawn as their
 * highest, across the column, so that no spike is too thin to see.
 */
function visibleLevels(series, begin, end, columns) {
  const first = Math.max(placeAt(series.time, begin - 1), 0);
  const last = placeAt(series.time, end);
  const width = (end - begin) / columns;
  const columnOf = (at) => Math.floor((series.time[at] - begin) / width);
  const levelOf = (at, time) => ({ at, time, low: series.low[at], reserved: series.reserved[at] });
  const levels = [];
  for (let at = first; at <= last; at += 1) {
    const level = levelOf(at, series.time[at]);
    const column = columnOf(at);
    while (at < last && columnOf(at + 1) === column) {
      at += 1;
      if (series.allocated[at] > series.allocated[level.at]) level.at = at;
      level.low = Math.min(level.low, series.low[at]);
      level.reserved = Math.max(level.reserved, series.reserved[at]);
    }
    if (level.at !== at) level.time = Math.max(begin + column * width, levels.at(-1)?.time ?? begin);
    levels.push(level);
    const isLeftStanding = at === last || columnOf(at + 1) > column + 1;
    if (level.at !== at && isLeftStanding) levels.push(levelOf(at, begin + (column + 1) * width));
  }
  return levels;
}

/** From the end of the step before to the end of this one, or as near as the marks allow. */
function stepAround(timeline, time, [earliest, latest]) {
  const marks = timeline.steps.time;
  const before = placeAt(marks, time - 1);
  return [before < 0 ? earliest : marks[before], marks[before + 1] ?? latest];
}

/** Imports and set-up often take longer than the work. The peak and any failure are inside. */
function busyStretch(timeline, device) {
  const { time, step } = timeline.steps;
  let ends = [device.time[Math.max(device.allocated.findIndex(Boolean), 0)], device.time.at(-1)];
  if (time.length > 2) {
    const [steps, length] = [step.at(-1) - step[0], time.at(-1) - time[0]];
    const margin = Math.max((2 * length) / steps, length / 25);
    // What follows the last step, such as an evaluation, stays in view if the device was busy.
    const later = device.time.length - 1 - placeAt(device.time, time.at(-1) + margin);
    ends = [Math.max(time[0] - margin, ends[0]), later > 20 ? ends[1] : time.at(-1) + margin];
  }
  const musts = [device.time[device.peak], ...device.failures.map((failure) => failure.time)];
  return [Math.min(ends[0], ...musts), Math.min(Math.max(ends[1], ...musts), timeline.length)];
}
