// Chooses the process, the device and the theme, and has each chart drawn.

const TIMELINES = JSON.parse(byId("timelines").textContent);
const FACTS = JSON.parse(byId("facts").textContent);
const SMALLEST_GAUGE = 1 << 20;
let chart = null;
let view = {};

function viewOf(index, deviceName) {
  const packed = TIMELINES.processes.find((each) => each.index === index);
  if (!packed) return {};
  const process = FACTS.processes[index];
  const timeline = unpackTimeline(packed, packed.started);
  const drawn = timeline.series.filter((each) => each.time.length);
  const chosen = timeline.series.find((each) => each.device === deviceName && deviceName !== "host");
  const device = chosen?.time.length ? chosen : undefined;
  const gauges = drawn.filter((each) => each !== device && each.device in GAUGE_NAMES);
  const machine = TIMELINES.hosts.find((each) => FACTS.hosts[each.index].hostname === process.hostname);
  const resident = largest(gauges.map((each) => each.allocated[each.peak]));
  for (const gauge of machine ? unpackTimeline(machine, packed.started).series : []) {
    const [limit, peak] = [FACTS.hosts[machine.index][gauge.device], gauge.allocated[gauge.peak]];
    // Only what says more than the process's own curve.
    const matters = gauge.device === "pss" ? peak > 1.05 * resident : limit && peak > limit / 2;
    if (matters) gauges.push({ ...gauge, limit });
  }
  return { timeline, process, device, chosen, gauges: gauges.filter((each) => each.allocated[each.peak] >= SMALLEST_GAUGE) };
}

async function drawAll() {
  delete document.body.dataset.drawn;
  await Promise.all([chart?.show(), showRanks(FACTS.ranks), view.timeline && showFlame(view)]);
  document.body.dataset.drawn = "";
}

function choose(choice) {
  const { process, device } = choice.dataset;
  for (const each of document.querySelectorAll("#choices button")) each.ariaPressed = each === choice;
  for (const panel of document.querySelectorAll(".panel")) {
    panel.hidden = panel.dataset.process !== process || panel.dataset.device !== device;
  }
  view = viewOf(Number(process), device);
  chart = view.device || view.gauges?.length ? new TimelineChart(view) : null;
  byId("timeline-card").hidden = !chart;
  showSegments(view);
  drawAll();
}

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
}

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
setTheme(systemIsDark.matches);
systemIsDark.onchange = () => (setTheme(systemIsDark.matches), drawAll());
byId("theme").onclick = () => (setTheme(document.documentElement.dataset.theme !== "dark"), drawAll());
addEventListener("resize", () => chart?.draw());
for (const choice of document.querySelectorAll("#choices button")) choice.onclick = () => choose(choice);
const firstChoice = document.querySelector('#choices [aria-pressed="true"]');
if (firstChoice) choose(firstChoice);
else drawAll();
