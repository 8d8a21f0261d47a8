// Helpers for every chart. Users' names reach the page only through `element` and `plotText`.

const CATEGORIES = ["parameters", "gradients", "optimizer", "activations", "temporaries", "other", "leaked"];
const UNIT_BYTES = { B: 1, KiB: 1024, MiB: 1024 ** 2, GiB: 1024 ** 3 };
const PLOT_OPTIONS = { displayModeBar: false, responsive: true, showTips: false };

const byId = (id) => document.getElementById(id);
const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const number = (value) => value.toLocaleString("en-US");
const color = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

/** As `format_size` in C++ has it. */
function size(bytes) {
  const [kib, mib, gib] = [1, 2, 3].map((power) => bytes / 1024 ** power);
  if (bytes < 1024) return `${bytes} B`;
  if (kib < 999.5) return `${Math.round(kib)} KiB`;
  if (mib < 99.95) return `${mib.toFixed(1)} MiB`;
  return gib >= 10 ? `${gib.toFixed(1)} GiB` : `${number(Math.round(mib))} MiB`;
}

function printable(text) {
  return text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (character) => {
    const code = character.codePointAt(0);
    const [mark, digits] = code < 0x100 ? ["x", 2] : code < 0x10000 ? ["u", 4] : ["U", 8];
    return `\\${mark}${code.toString(16).padStart(digits, "0")}`;
  });
}

/** Plotly reads a few HTML tags in its labels. */
const plotText = (text) => printable(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;");

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.map((child) => (typeof child === "string" ? printable(child) : child)));
  return made;
}

function button(label, onClick) {
  const made = element("button", "", label);
  made.type = "button";
  made.onclick = onClick;
  return made;
}

const swatch = (name) => element("span", "", element("i", `swatch ${name}`), name);
const pair = (label, value) => element("div", "pair", element("span", "", label), element("span", "", value));

function lineName([file, line, name]) {
  if (!file) return "";
  const short = file.includes("-packages/") ? file.split("-packages/").pop() : file.split("/").pop();
  const cell = /(?:^|:)(Cell \d+)$/.exec(file);
  return `${cell ? `${cell[1]}, line ` : `${short}:`}${line}${name ? ` in ${name}` : ""}`;
}

function showTip(event, rows) {
  const tip = byId("tip");
  tip.replaceChildren(...rows);
  tip.hidden = false;
  const fitsRight = event.clientX + tip.offsetWidth + 24 < innerWidth;
  tip.style.left = `${Math.max(fitsRight ? event.clientX + 16 : event.clientX - tip.offsetWidth - 16, 0)}px`;
  tip.style.top = `${Math.max(Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 8), 0)}px`;
}

function hideTip() {
  byId("tip").hidden = true;
}

function baseLayout(height, margin) {
  return {
    height,
    margin: { ...margin, autoexpand: false },
    showlegend: false,
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: color("quiet") },
  };
}

/** In the unit that `highest` is written in, so that the ticks can be read against the figures. */
function bytesAxis(highest, stretch = 1.1) {
  const unit = size(highest).split(" ").pop();
  const axis = {
    range: [0, Math.max(stretch * highest, 1) / UNIT_BYTES[unit]],
    ticksuffix: ` ${unit}`,
    tickformat: ",~f",
    fixedrange: true,
    gridcolor: color("rule"),
    zerolinecolor: color("rule"),
    ticklabelstandoff: 6,
  };
  return { axis, scale: (bytes) => bytes / UNIT_BYTES[unit] };
}
