// The time axis that all charts share.
// A chart has a `height`, `draw(context)`, and `tell(time, y)`, which gives the tooltip's lines as [colour, text].
// It may have a `caption`, `curves`, and `stops`: the heights that the keyboard visits.

const MARGIN = 8;
const whole = data.span[1] > data.span[0] ? data.span : [data.span[0], data.span[0] + 1e-6];
const axis = { from: whole[0], to: whole[1], gutter: 0, width: 1 };
const xOf = (time) => axis.gutter + ((time - axis.from) / (axis.to - axis.from)) * axis.width;
const timeOf = (x) => axis.from + ((x - axis.gutter) / axis.width) * (axis.to - axis.from);
const clampX = (x) => Math.max(axis.gutter, Math.min(axis.gutter + axis.width, x));
const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const theme = { card: "", text: "", faint: "", rule: "", accent: "" };

function gutterLabel(context, text, y) {
  text = text.slice(-40);
  while (text.length > 2 && context.measureText(text).width > axis.gutter - 8) text = "\u2026" + text.slice(2);
  context.fillStyle = theme.faint;
  context.textAlign = "right";
  context.fillText(text, axis.gutter - 6, y);
}

function axisChart() {
  return {
    height: 20,
    stops: [],
    draw(context) {
      const step = roundStep((axis.to - axis.from) / Math.max(4, axis.width / 110));
      context.textAlign = "center";
      context.fillStyle = theme.faint;
      for (let i = Math.ceil(axis.from / step); i * step <= axis.to; i++) {
        const x = xOf(i * step), label = moment(i * step, step);
        context.fillText(label, Math.min(x, axis.gutter + axis.width + MARGIN - context.measureText(label).width / 2), 8);
        context.fillRect(Math.round(x), 16, 1, 4);
      }
    },
    tell: () => [],
  };
}

// The visible steps of a curve. Those within `pixels` become one that keeps their lowest and highest value.
function visibleSteps(curve, pixels) {
  const steps = [], end = Math.min(curve.mean.length, after(curve.edges, axis.to));
  let last = null;
  for (let i = Math.max(0, after(curve.edges, axis.from) - 1); i < end; i++) {
    if (Number.isNaN(curve.mean[i])) { last = null; continue; }
    const left = clampX(xOf(curve.edges[i])), right = clampX(xOf(curve.edges[i + 1])), weight = right - left + 1e-9;
    if (!last || right - last.left > pixels) {
      steps.push((last = { left, sum: 0, weight: 0, low: Infinity, high: -Infinity, joined: last !== null }));
    }
    last.right = right;
    last.sum += curve.mean[i] * weight;
    last.weight += weight;
    last.mean = last.sum / last.weight;
    last.low = Math.min(last.low, curve.low[i]);
    last.high = Math.max(last.high, curve.high[i]);
  }
  return steps;
}
