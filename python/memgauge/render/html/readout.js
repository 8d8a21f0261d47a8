// What the pointer shows on the timeline.

const GAUGE_NAMES = {
  host: "RAM (RSS)",
  cpu: "CPU tensors",
  pinned: "pinned",
  pss: "all processes",
  cgroup: "cgroup",
  shm: "/dev/shm",
};

function stageAt(timeline, time) {
  const { begin, end, name, calls } = timeline.stages;
  let found = "";
  for (let i = 0; i < begin.length; i += 1) {
    if (begin[i] > time || end[i] < time || !name[i]) continue;
    found = timeline.stageNames[name[i] - 1] + (calls[i] > 1 ? ` (${number(calls[i])} calls)` : "");
  }
  return found;
}

function deviceRows({ timeline, device, process }, at, time) {
  const rows = [];
  const step = device.step[at];
  const where = [step < process.steps ? `step ${number(step + 1)}` : "", stageAt(timeline, time)];
  if (where.some(Boolean)) rows.push(element("div", "", where.filter(Boolean).join(", ")));
  const label = at === device.peak ? "allocated (the peak)" : "allocated";
  rows.push(element("b", "", pair(label, size(device.allocated[at]))));
  for (const category of [...STACK_ORDER].reverse()) {
    const bytes = device.parts[CATEGORIES.indexOf(category)][at];
    if (bytes) rows.push(pair(swatch(category), size(bytes)));
  }
  if (device.reserved[at]) rows.push(pair("reserved", size(device.reserved[at])));
  const line = lineName(timeline.lines[device.line[at]]);
  if (line) rows.push(element("div", "place", line));
  return rows;
}

/** Snaps to the highest level within `reach` of `time`, or a thin spike could not be pointed at. */
function readout(view, time, reach, clock) {
  const rows = [];
  if (view.device) {
    const at = highestBetween(view.device, time - reach, time + reach);
    if (at >= 0 && view.device.time[at] >= time - reach) time = view.device.time[at];
    if (at >= 0) rows.push(...deviceRows(view, at, time));
    const failure = view.device.failures.findLast((each) => Math.abs(each.time - time) <= 2 * reach);
    if (failure) {
      rows.push(element("b", "error badge", pair("out of memory, asking for", size(failure.bytes))));
      rows.push(element("div", "place", lineName(view.timeline.lines[failure.line])));
    }
  }
  for (const gauge of view.gauges) {
    const at = highestBetween(gauge, time - reach, time + reach);
    if (at >= 0) rows.push(element("div", "quiet", pair(GAUGE_NAMES[gauge.device], size(gauge.allocated[at]))));
  }
  return { time, rows: [element("div", "quiet", clock(time)), ...rows] };
}
