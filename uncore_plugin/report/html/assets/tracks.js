// Draws the threads' calls, and those of the marked region.

const REGION_ROW = 19, THIN_ROW = 13, NARROWEST_BAR = 2, JOINED_PIXELS = 4, MOSTLY = 0.5;
const ON_A_REGION = "#1b2430"; // the regions' colours are light in both schemes
const MARKED_COLOUR = "#6ea8ff"; // for a region without a colour of its own
const marked = { region: -1, stretches: [], tick: 0 };
const markedColour = () => data.colours[marked.region] ?? MARKED_COLOUR;
const isMarked = (region) => region >= 0 && region === marked.region;

const partsOf = (block) => block.parts ?? [{ region: block.region, share: 1 }];
const largestFirst = (block) => [...partsOf(block)].sort((a, b) => (a.region < 0) - (b.region < 0) || b.share - a.share);
const shareOf = (block) => partsOf(block).reduce((sum, part) => sum + part.share, 0);
const nowhere = () => (data.sampled ? "no sample" : "in no region");
const startOf = (block) => block.start;

function visibleBlocks(blocks) {
  return blocks.slice(Math.max(0, after(blocks, axis.from, startOf) - 1), after(blocks, axis.to, startOf)).filter((block) => block.end >= axis.from);
}

// The blocks at that time, down to `depth`, the innermost last.
function blocksAt(track, time, depth = Infinity) {
  const found = track.levels.slice(0, depth + 1).map((blocks) => blocks[after(blocks, time, startOf) - 1]);
  const missing = found.findIndex((block) => !block || time > block.end); // a mix can reach over a gap between its callers
  return missing < 0 ? found : found.slice(0, missing);
}

// What to draw of one depth, as {left, width, parts, block}. Blocks too narrow to see are joined with those in the
// same few pixels, or the last one drawn would pass for all. They come first, and have no `block`.
function barsOf(blocks) {
  const cells = new Map(), wide = [];
  for (const block of visibleBlocks(blocks)) {
    const left = clampX(xOf(block.start)), right = clampX(xOf(block.end)), key = Math.floor(left / JOINED_PIXELS);
    if (right - left >= NARROWEST_BAR) {
      wide.push({ left, width: right - left, parts: partsOf(block), block });
      continue;
    }
    if (!cells.has(key)) cells.set(key, { left, right, pixels: new Map() });
    const cell = cells.get(key);
    cell.right = right;
    for (const { region, share } of partsOf(block)) cell.pixels.set(region, (cell.pixels.get(region) ?? 0) + share * (right - left));
  }
  const joined = [...cells.values()].map(({ left, right, pixels }) => {
    const parts = [...pixels].map(([region, own]) => ({ region, share: right > left ? own / (right - left) : 1 / pixels.size }));
    return { left: Math.round(left), width: Math.max(1, Math.round(right) - Math.round(left)), parts };
  });
  return [...joined, ...wide];
}

// A bar's parts are stacked, each as high as its share of the time. Only those that are `wanted` are painted.
function paintBar(context, { left, width, parts }, top, height, wanted) {
  for (const { region, share } of parts[1] ? [...parts].sort((a, b) => a.region - b.region) : parts) {
    context.fillStyle = isMarked(region) ? markedColour() : regionColour(region);
    if (wanted(region)) context.fillRect(left, top, width > 4 ? width - 1 : width, share * height);
    top += share * height;
  }
}

// `above` are the bars that are painted over it.
function labelBar(context, { left, width, block }, middle, above) {
  const name = block.parts ? "mix of short calls" : data.names[block.region], room = context.measureText(name).width + 8;
  if (room > width || above.some((other) => other.left < left + room && left < other.left + other.width)) return;
  context.fillStyle = theme.card;
  if (block.parts) context.fillRect(left + 1, middle - 5, room - 2, 10); // a mix has no one colour to write on
  context.fillStyle = block.parts || (marked.region >= 0 && block.region !== marked.region) ? theme.text : ON_A_REGION;
  context.fillText(name, left + 4, middle);
}

// Of nested mixes, the innermost that fills most of its time tells most. Its parts' shares include what they call.
function tellMix(blocks) {
  const mixes = blocks.slice(blocks.findLastIndex((block) => !block.parts) + 1);
  const mix = mixes.findLast((block) => shareOf(block) > MOSTLY) ?? mixes[0], caller = blocks[blocks.indexOf(mix) - 1];
  const calls = (count) => (data.sampled ? "" : `, ${count.toLocaleString("en")} ${count === 1 ? "call" : "calls"}`);
  const isInOneCall = caller && !caller.parts && caller.start <= mix.start && mix.end <= caller.end;
  const outside = isInOneCall ? `in ${data.names[caller.region]} itself` : caller ? "outside these calls" : nowhere();
  return [
    [null, `A mix of short calls in ${quantity(mix.end - mix.start, "s")}. A page of less time, made with --start and --end, has their order.`],
    ...largestFirst(mix).map((part) => [regionColour(part.region), `${regionName(part.region)}: ${percent(part.share)} of the time${calls(part.calls)}`]),
    ...(shareOf(mix) < 0.99 ? [[null, `${outside}: ${percent(1 - shareOf(mix))}`]] : []),
  ];
}

function tellBlocks(blocks) {
  const block = blocks.at(-1);
  if (!block) return [[null, nowhere()]];
  if (block.parts) return tellMix(blocks);
  return [[regionColour(block.region), `${data.names[block.region]}: ${quantity(block.end - block.start, "s")}${data.sampled ? ", by samples" : ""}`]];
}

function trackChart(track, name, row) {
  const depthAt = (y) => (y / row >= track.rows - 1 ? Infinity : Math.floor(y / row));
  const topOf = (depth) => Math.min(depth, track.rows - 1) * row;
  return {
    height: track.rows * row + 2,
    stops: Array.from({ length: track.rows }, (_, depth) => (depth + 0.5) * row),
    draw(context) {
      gutterLabel(context, axis.gutter < 100 ? name.replace(/^rank (\d+): .* (\d+)$/, "$1: $2") : name, row / 2);
      context.textAlign = "left";
      const levels = track.levels.map(barsOf);
      const paint = (alpha, wanted) => levels.forEach((bars, depth) => {
        context.globalAlpha = alpha;
        for (const bar of bars.filter(({ parts }) => parts.some((part) => wanted(part.region)))) {
          if (bar.block && !bar.block.parts) context.clearRect(bar.left, topOf(depth), bar.width, row - 1);
          paintBar(context, bar, topOf(depth), row - 1, wanted);
        }
      });
      paint(marked.region < 0 ? 1 : 0.3, () => true);
      paint(1, isMarked);
      const isMarkedCall = (bar) => isMarked(bar.block?.region);
      levels.forEach((bars, depth) => {
        const labelled = bars.filter(({ block, width }) => block && width > 30);
        if (!labelled.length) return;
        const sharingTheRow = (from) => levels.filter((_, at) => at >= from && at !== depth && topOf(at) === topOf(depth)).flat();
        const onTop = sharingTheRow(0).filter(isMarkedCall), above = [...onTop, ...sharingTheRow(depth)];
        for (const bar of labelled) labelBar(context, bar, topOf(depth) + row / 2, isMarkedCall(bar) ? [] : above);
      });
    },
    regionAt(time, y) {
      const block = blocksAt(track, time, depthAt(y)).at(-1);
      return block ? largestFirst(block)[0].region : -1;
    },
    tell: (time, y) => [[null, track.label], ...tellBlocks(blocksAt(track, time, depthAt(y)))],
  };
}

// Each is named by the parts of its label that tell it from the others.
function trackCharts(tracks) {
  const parts = tracks.map((track) => track.label.split(": ")), row = tracks.length > 8 ? THIN_ROW : REGION_ROW;
  const differs = (at) => parts.some((each) => each[at] !== parts[0][at]);
  return tracks.map((track, i) => trackChart(track, parts[i].filter((_, at) => differs(at)).join(": ") || parts[i].at(-1), row));
}

function fillMarked(context, top, height) {
  let reached = 0;
  for (const [start, end] of marked.stretches) {
    if (end < axis.from || start > axis.to) continue;
    const left = Math.floor(clampX(xOf(start))), right = Math.max(left + 1, Math.ceil(clampX(xOf(end))));
    if (right > reached) context.fillRect(Math.max(left, reached), top, right - Math.max(left, reached), height);
    reached = Math.max(reached, right);
  }
}

// When any thread was in the marked region, also one that has no track in this view.
function markedChart() {
  return {
    height: THIN_ROW + 2,
    stops: [],
    draw(context) {
      if (marked.region < 0) return;
      gutterLabel(context, "marked", THIN_ROW / 2);
      context.fillStyle = theme.accent;
      fillMarked(context, 1, THIN_ROW - 2);
    },
    tell: () => [],
  };
}

// Behind the curves: the marked region, or else the innermost regions of a single thread.
function shadeRegions(context, top, height) {
  if (marked.region >= 0) {
    context.globalAlpha = darkScheme.matches ? 0.25 : 0.45;
    context.fillStyle = markedColour();
    fillMarked(context, top, height);
  } else if (timeline.view.tracks.length === 1) {
    const [track] = timeline.view.tracks;
    context.globalAlpha = 0.17;
    for (const { left, width, block } of track.levels.flatMap(barsOf).filter((bar) => bar.width >= 3)) {
      context.clearRect(left, top, width, height);
      context.fillStyle = regionColour(block?.region);
      if (block && !block.parts) context.fillRect(left, top, width, height);
    }
  }
  context.globalAlpha = 1;
}
