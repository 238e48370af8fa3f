// Draws the threads' calls, and those of the marked region.

const REGION_ROW = 19, THIN_ROW = 13, NARROWEST_BAR = 2, JOINED_PIXELS = 4;
const ON_A_REGION = "#1b2430"; // the regions' colours are light in both schemes
const MARKED_COLOUR = "#6ea8ff"; // for a region without a colour of its own
const marked = { region: -1, stretches: [], tick: 0 };
const markedColour = () => data.colours[marked.region] ?? MARKED_COLOUR;

const partsOf = (block) => block.parts ?? [{ region: block.region, share: 1 }];
const startOf = (block) => block.start;

function visibleBlocks(blocks) {
  return blocks.slice(Math.max(0, after(blocks, axis.from, startOf) - 1), after(blocks, axis.to, startOf)).filter((block) => block.end >= axis.from);
}

// The innermost block at that time, down to `depth`.
function blockAt(track, time, depth = Infinity) {
  const found = track.levels.slice(0, depth + 1).map((blocks) => blocks[after(blocks, time, startOf) - 1]);
  return found.findLast((block) => block && time <= block.end);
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
    context.fillStyle = region >= 0 && region === marked.region ? markedColour() : regionColour(region);
    if (wanted(region)) context.fillRect(left, top, width > 4 ? width - 1 : width, share * height);
    top += share * height;
  }
}

function labelBar(context, { left, width, block }, middle) {
  const name = block.parts ? "mix of short calls" : data.names[block.region];
  if (width < 30 || context.measureText(name).width > width - 8) return;
  context.fillStyle = marked.region < 0 || block.region === marked.region ? ON_A_REGION : theme.text;
  context.fillText(name, left + 4, middle);
}

function tellBlock(block) {
  const length = quantity(block.end - block.start, "s");
  if (!block.parts) return [[regionColour(block.region), `${data.names[block.region]}: ${data.sampled ? `${length}, by samples` : length}`]];
  const calls = (count) => (data.sampled ? "" : `, ${count.toLocaleString("en")} ${count === 1 ? "call" : "calls"}`);
  return [
    [null, `A mix of short calls in ${length}. The page does not hold their order; one made with --start and --end does.`],
    ...block.parts.map((part) => [regionColour(part.region), `${regionName(part.region)}: ${percent(part.share)} of the time${calls(part.calls)}`]),
  ];
}

function trackChart(track, name, row) {
  const depthAt = (y) => (y / row >= track.rows - 1 ? Infinity : Math.floor(y / row));
  const topOf = (depth) => Math.min(depth, track.rows - 1) * row;
  return {
    height: track.rows * row + 2,
    stops: Array.from({ length: track.rows }, (_, depth) => (depth + 0.5) * row),
    draw(context) {
      gutterLabel(context, name, row / 2);
      context.textAlign = "left";
      const levels = track.levels.map(barsOf);
      const paint = (alpha, wanted) => levels.forEach((bars, depth) => {
        for (const bar of bars.filter(({ parts }) => parts.some((part) => wanted(part.region)))) {
          const isCall = bar.block && !bar.block.parts;
          if (isCall) context.clearRect(bar.left, topOf(depth), bar.width, row - 1);
          context.globalAlpha = alpha;
          paintBar(context, bar, topOf(depth), row - 1, wanted);
          context.globalAlpha = 1;
          if (bar.block && (isCall || alpha < 1 || marked.region < 0)) labelBar(context, bar, topOf(depth) + row / 2);
        }
      });
      paint(marked.region < 0 ? 1 : 0.3, () => true);
      if (marked.region >= 0) paint(1, (region) => region === marked.region);
    },
    regionAt(time, y) {
      const block = blockAt(track, time, depthAt(y));
      return block ? partsOf(block)[0].region : -1;
    },
    tell(time, y) {
      const block = blockAt(track, time, depthAt(y));
      return [[null, track.label], ...(block ? tellBlock(block) : [[null, data.sampled ? "no sample" : "in no region"]])];
    },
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
