// Draws a heat map of the boxes. A cell shows its mean rate, so that colour follows traffic.

const CELL_PIXELS = 4;
const heatColours = () => data.heatColours[darkScheme.matches ? "dark" : "light"];
const sumOf = (steps, field) => steps.reduce((sum, step) => sum + step[field], 0);

function heatColour(colours, fraction) {
  const position = Math.max(0, Math.min(1, fraction)) * (colours.length - 1), i = Math.min(colours.length - 2, Math.floor(position));
  return `rgb(${colours[i].map((part, k) => Math.round(part + (colours[i + 1][k] - part) * (position - i)))})`;
}

// The rate that gets the hottest colour, as `heat_scale` in report/timeline.py finds it for the whole trace.
function heatScale(rows) {
  const busiest = rows.reduce((best, steps) => (sumOf(steps, "sum") > sumOf(best, "sum") ? steps : best));
  let left = data.heatShare * sumOf(busiest, "sum");
  return [...busiest].sort((a, b) => a.mean - b.mean).find((step) => (left -= step.sum) <= 0)?.mean || 1;
}

function heatChart(panel, curves) {
  const row = curves.length > 48 ? 5 : THIN_ROW, most = element("span", {}), ramp = swatch("", "swatch ramp");
  const chart = {
    height: curves.length * row + 6,
    stops: curves.map((_, index) => (index + 0.5) * row + 4),
    caption: [element("b", {}, `${panel.title}, by box`), element("span", {}, "0", ramp, most)],
    curves,
    stepPixels: CELL_PIXELS,
    draw(context) {
      const high = heatScale(chart.steps), colours = heatColours();
      most.textContent = `${quantity(high, panel.unit)} or more`;
      ramp.style.background = `linear-gradient(to right, ${colours.map((colour) => `rgb(${colour})`)})`;
      curves.forEach((curve, index) => {
        const label = curve.label.replace("package ", axis.gutter < 100 ? "" : "pkg ");
        if (index % Math.ceil(THIN_ROW / row) === 0) gutterLabel(context, label, chart.stops[index]);
        for (const step of chart.steps[index]) {
          context.fillStyle = heatColour(colours, step.mean / high);
          context.fillRect(Math.floor(step.left), index * row + 4, Math.max(1, Math.ceil(step.right) - Math.floor(step.left)), row - 1);
        }
      });
    },
    tell(time, y) {
      const index = Math.floor((y - 4) / row), steps = chart.steps[index], x = xOf(time);
      if (!steps) return [];
      const cell = steps.find((step) => step.left <= x && x <= step.right);
      return [
        [null, panel.title],
        [null, `${curves[index].label}: ${quantity(cell?.mean, panel.unit)}`],
        [null, `its mean in view: ${quantity(sumOf(steps, "sum") / sumOf(steps, "weight"), panel.unit)}`],
      ];
    },
  };
  return chart;
}
