// Draws a panel of curves: a line for the mean, and a band that reaches the peaks.

const PANEL_HEIGHT = 104;

function extremes(charts) {
  let low = 0, high = 0;
  for (const step of charts.flatMap((chart) => chart.steps.flat())) {
    low = Math.min(low, step.low);
    high = Math.max(high, step.high);
  }
  for (const [level] of charts.flatMap((chart) => chart.levels)) high = Math.max(high, level);
  return [low, high > low ? high : 1];
}

function valueAt(curve, time, unit) {
  const i = Math.min(after(curve.edges, time), time > curve.edges.at(-1) ? Infinity : curve.mean.length) - 1;
  const [mean, low, high] = [curve.mean, curve.low, curve.high].map((values) => quantity(values[i], unit));
  return low === high ? mean : `${mean}, the mean of ${quantity(curve.edges[i + 1] - curve.edges[i], "s")} (${low} to ${high})`;
}

function drawCurve(context, steps, yOf) {
  context.globalAlpha = 0.55;
  for (const step of steps) {
    const left = Math.floor(step.left), width = Math.max(1, Math.floor(step.right) - left); // whole pixels, or peaks fade
    context.fillRect(left, yOf(step.high), width, yOf(step.low) - yOf(step.high));
  }
  context.globalAlpha = 1;
  context.lineWidth = 1.4;
  context.lineJoin = context.lineCap = "round";
  context.beginPath();
  for (const step of steps) {
    context[step.joined ? "lineTo" : "moveTo"](step.left, yOf(step.mean));
    context.lineTo(step.right, yOf(step.mean));
  }
  context.stroke();
}

// The first level is a limit, and a dashed one below it a threshold.
function drawLevels(context, levels, yOf) {
  context.strokeStyle = theme.text;
  context.lineWidth = 1;
  context.lineCap = "butt";
  levels.forEach(([level], index) => {
    context.setLineDash(index ? [5, 4] : []);
    context.beginPath();
    context.moveTo(axis.gutter, Math.round(yOf(level)) + 0.5);
    context.lineTo(axis.gutter + axis.width, Math.round(yOf(level)) + 0.5);
    context.stroke();
  });
}

function panelChart(panel, curves) {
  const top = 7, bottom = PANEL_HEIGHT - 7, axisUnit = panel.unit === "events/s" ? "/s" : panel.unit;
  const legend = curves.filter((curve) => curve.label).map((curve) => element("span", {}, swatch(curve.colour), curve.label));
  panel.levels.forEach(([, label], index) => legend.push(element("span", {}, swatch("", `swatch level ${index ? "dashed" : ""}`), label)));
  const chart = {
    height: PANEL_HEIGHT,
    stops: [PANEL_HEIGHT / 2],
    family: panel.family,
    levels: panel.levels,
    caption: [element("b", {}, panel.title), ...legend],
    curves,
    stepPixels: 1,
    draw(context) {
      const [low, peak] = extremes(timeline.charts.filter((other) => other === chart || (chart.family && other.family === chart.family)));
      const high = low + (peak - low) * 1.06, step = roundStep((high - low) / 5);
      const yOf = (value) => bottom - ((value - low) / (high - low)) * (bottom - top);
      shadeRegions(context, top, bottom - top);
      for (let i = Math.ceil(low / step); i * step <= high; i++) {
        const label = (unit) => quantity(i * step, unit, Math.max(high, -low));
        const fitting = context.measureText(label(axisUnit)).width > axis.gutter - 8 ? label("") : label(axisUnit);
        context.fillStyle = theme.rule;
        context.fillRect(axis.gutter, Math.round(yOf(i * step)), axis.width, 1);
        gutterLabel(context, i ? fitting : "0", yOf(i * step));
      }
      curves.forEach((curve, index) => {
        context.fillStyle = context.strokeStyle = curve.colour;
        drawCurve(context, chart.steps[index], yOf);
      });
      drawLevels(context, panel.levels, yOf);
    },
    tell: (time) => [
      ...(curves.some((curve) => curve.label) ? [[null, panel.title]] : []),
      ...curves.map((curve) => [curve.colour, `${curve.label || panel.title}: ${valueAt(curve, time, panel.unit)}`]),
    ],
  };
  return chart;
}
