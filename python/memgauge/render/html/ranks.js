// Every rank's curve, with the one that the report is about in front.

function showRanks(ranks) {
  if (!byId("ranks")) return undefined;
  const { axis, scale } = bytesAxis(largest(ranks.flatMap((rank) => rank.trend.map((point) => point.peak))));
  const traces = [...ranks].reverse().map(({ name, isFocus, trend }) => ({
    type: "scatter",
    mode: "lines",
    name,
    x: trend.map((point) => point.step),
    y: trend.map((point) => scale(point.peak)),
    text: trend.map((point) => `${name}: ${size(point.peak)} by step ${number(point.step)}`),
    hoverinfo: "text",
    line: { color: color(isFocus ? "info" : "plain"), width: isFocus ? 3 : 1.5 },
  }));
  const layout = {
    ...baseLayout(250, { l: 80, r: 12, t: 16, b: 40 }),
    hovermode: "closest",
    xaxis: { title: { text: "step" }, showgrid: false, zeroline: false, fixedrange: true },
    yaxis: axis,
    annotations: traces.slice(-1).filter(({ x }) => x.length).map(({ name, x, y }) => {
      const font = { color: color("info") };
      return { text: name, x: x.at(-1), y: y.at(-1), xanchor: "right", yanchor: "bottom", showarrow: false, font };
    }),
  };
  return Plotly.react(byId("ranks"), traces, layout, PLOT_OPTIONS);
}
