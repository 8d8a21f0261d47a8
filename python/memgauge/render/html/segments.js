// The allocator's segments, to one scale, with their blocks, used and free.

const SHELVES = 10;

function pieceElement([bytes, category, count, line], segmentBytes, lines) {
  const name = CATEGORIES[category] ?? "free";
  const piece = element("i", name);
  piece.style.flexGrow = piece.dataset.bytes = bytes;
  piece.onmousemove = (event) => {
    const rows = [pair(swatch(name), size(bytes))];
    rows.push(element("div", "quiet", `in ${size(segmentBytes)} of segment`));
    if (count > 1) rows.push(element("div", "quiet", `${number(count)} small ones together`));
    if (line) rows.push(element("div", "place", lineName(lines[line])));
    showTip(event, rows);
  };
  return piece;
}

function drawSegments(map, request, lines) {
  const sizes = map.segments.map(([bytes]) => bytes);
  const shelfBytes = Math.max(largest(sizes), map.reserved / SHELVES, 1.25 * request);
  const widthOf = (bytes) => `${(100 * bytes) / shelfBytes}%`;
  const shelves = [];
  for (const [bytes, , pieces] of map.segments) {
    let shelf = shelves.find((each) => each.room >= bytes);
    if (!shelf) shelves.push((shelf = { room: shelfBytes, node: element("div", "shelf") }));
    const segment = element("div", "segment", ...pieces.map((piece) => pieceElement(piece, bytes, lines)));
    segment.style.width = widthOf(bytes);
    shelf.node.append(segment);
    shelf.room -= bytes;
  }
  const rows = shelves.map((shelf) => shelf.node);
  if (request) {
    const bar = element("i", "request");
    bar.style.width = widthOf(request);
    rows.unshift(element("div", "shelf", bar, element("span", "", `the failed allocation, ${size(request)}`)));
  }
  byId("segments").replaceChildren(...rows);
  byId("segments").onmouseleave = hideTip;
  const kinds = new Set(map.segments.flatMap(([, , pieces]) => pieces.map((piece) => CATEGORIES[piece[1]] ?? "free")));
  byId("segments-legend").replaceChildren(...[...STACK_ORDER, "free"].filter((kind) => kinds.has(kind)).map(swatch));
  const count = map.segments.reduce((sum, segment) => sum + segment[1], 0);
  const free = map.free ? `${size(map.free)} of it is free, and the largest free block has ${size(map.largestHole)}` : "None of it is free";
  byId("segments-note").textContent = `${size(map.reserved)} in ${number(count)} segment${count === 1 ? "" : "s"}. ${free}.`;
}

function showSegments({ timeline, chosen: device }) {
  const moments = [
    ["At the failure", device?.mapAtFailure, device?.failures.at(-1)?.bytes],
    ["At the peak", device?.mapAtPeak, 0],
  ].filter(([, map]) => map);
  byId("segments-card").hidden = !moments.length;
  const buttons = moments.map(([label, map, request]) =>
    button(label, ({ target }) => {
      for (const each of buttons) each.ariaPressed = each === target;
      drawSegments(map, request, timeline.lines);
    }),
  );
  byId("moments").replaceChildren(...(buttons.length > 1 ? buttons : moments.map(([label]) => label)));
  buttons[0]?.click();
}
