// Reads the values and the regions at one place in the timeline.

const MOST_REGIONS_TOLD = 5, LONGEST_LINE = 140;
// A pointer's place in the window, {x, y}, or the keyboard's in the charts, {share, stop}. Null is none.
const reading = { pointer: null, key: null };
const chartStops = () => timeline.charts.flatMap((chart) => chart.stops.map((y) => ({ chart, y })));

// The chart that is read, the point in it, and where that chart starts in the window.
function readingPlace() {
  if (reading.pointer) {
    const { x, y } = reading.pointer, under = document.elementFromPoint(x, y);
    if (!byId("stage").contains(under)) return null;
    const chart = timeline.charts.find((each) => each.canvas === under), { top } = under.getBoundingClientRect();
    return { chart, x: clampX(x - byId("stage").getBoundingClientRect().left), y: y - top, top };
  }
  const stops = chartStops(), stop = reading.key && stops[Math.min(reading.key.stop, stops.length - 1)];
  if (!stop) return null;
  const { top } = stop.chart.canvas.getBoundingClientRect(), visible = top + stop.y >= 0 && top + stop.y <= innerHeight;
  return visible ? { ...stop, x: axis.gutter + reading.key.share * axis.width, top } : null;
}

// The innermost regions of the view's threads, as [region, threads] with the most threads first. Also the number of
// threads that are in a mix of calls, and that of all that were asked.
function regionsAt(time) {
  const views = data.views.filter((view) => timeline.view.hosts.includes(view.name)), counts = new Map();
  const blocks = views.flatMap((view) => view.tracks.map((track) => blocksAt(trackOf(track), time).at(-1)));
  for (const block of blocks) if (block && !block.parts) counts.set(block.region, (counts.get(block.region) ?? 0) + 1);
  return { found: [...counts].sort((a, b) => b[1] - a[1]), mixed: blocks.filter((block) => block?.parts).length, asked: blocks.length };
}

function tellRegions(time) {
  const { found, mixed, asked } = regionsAt(time);
  if (!asked) return [];
  const threads = (count) => (asked > 1 ? `, ${count} of ${asked} threads` : "");
  const lines = found.slice(0, MOST_REGIONS_TOLD).map(([region, count]) => [regionColour(region), `in ${data.names[region]}${threads(count)}`]);
  if (found.length > lines.length) lines.push([null, `and ${found.length - lines.length} more regions`]);
  if (mixed) lines.push([null, `in a mix of short calls${threads(mixed)}`]);
  if (!lines.length) lines.push([null, nowhere()]);
  if (asked < timeline.view.threads) lines.push([null, `without the ${timeline.view.threads - asked} threads that are not drawn`]);
  return lines;
}

function regionRead() {
  const place = readingPlace();
  if (!place) return -1;
  return place.chart?.regionAt?.(timeOf(place.x), place.y) ?? regionsAt(timeOf(place.x)).found[0]?.[0] ?? -1;
}

// Figures stand at the end of a line, so it loses its middle.
function shortened(text) {
  return text.length > LONGEST_LINE ? `${text.slice(0, LONGEST_LINE / 2)}\u2026${text.slice(-LONGEST_LINE / 2)}` : text;
}

function overlay(id, left, width) {
  byId(id).hidden = false;
  Object.assign(byId(id).style, { left: `${left}px`, width: `${width}px` });
}

function showTip() {
  const place = readingPlace(), tip = byId("tip");
  tip.hidden = byId("cursor").hidden = !place;
  if (!place) return;
  const { chart, x, y, top } = place, time = timeOf(x);
  const lines = [
    [null, moment(time, (axis.to - axis.from) / axis.width)],
    ...(chart?.tell(time, y) ?? []),
    ...(chart?.regionAt ? [] : tellRegions(time)),
  ];
  overlay("cursor", x, 1);
  tip.replaceChildren(...lines.map(([colour, text]) => element("div", {}, colour ? swatch(colour) : "", shortened(text))));
  tip.style.left = "0";
  const anchor = byId("stage").getBoundingClientRect().left + x, room = document.documentElement.clientWidth;
  const left = anchor > room / 2 ? anchor - 14 - tip.offsetWidth : anchor + 14;
  tip.style.left = `${Math.max(4, Math.min(left, room - tip.offsetWidth - 4))}px`;
  tip.style.top = `${Math.max(4, Math.min(top + y + 14, innerHeight - tip.offsetHeight - 4))}px`;
}

function readAt(pointer, key = null) {
  Object.assign(reading, { pointer, key });
  showTip();
}
