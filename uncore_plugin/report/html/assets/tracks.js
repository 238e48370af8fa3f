// Draws the threads' calls, and those of the marked region.

const REGION_ROW = 19, THIN_ROW = 13;
const MARKED_COLOUR = "#6ea8ff"; // for a region without a colour of its own
const marked = { region: -1, stretches: [] };
const markedColour = () => data.colours[marked.region] ?? MARKED_COLOUR;

function eachVisibleCall(track, visit) {
  for (let i = 0; i < track.start.length; i++) {
    if (track.end[i] < axis.from || track.start[i] > axis.to) continue;
    const left = clampX(xOf(track.start[i]));
    visit(i, left, Math.max(0.5, clampX(xOf(track.end[i])) - left));
  }
}

// The index of the innermost call at that time, down to `depth`, or -1.
function callAt(track, time, depth = Infinity) {
  return track.start.findLastIndex((start, i) => start <= time && time <= track.end[i] && track.depth[i] <= depth);
}

function trackChart(track, name, row) {
  const depthAt = (y) => (y / row >= track.rows - 1 ? Infinity : Math.floor(y / row));
  return {
    height: track.rows * row + 2,
    stops: Array.from({ length: track.rows }, (_, depth) => (depth + 0.5) * row),
    draw(context) {
      gutterLabel(context, name, row / 2);
      context.textAlign = "left";
      const paint = (i, left, width) => {
        const name = data.names[track.region[i]], top = Math.min(track.depth[i], track.rows - 1) * row;
        context.fillStyle = track.region[i] === marked.region ? markedColour() : regionColour(track.region[i]);
        if (track.depth[i] >= track.rows && width > 1) context.clearRect(left, top, width, row - 1);
        context.fillRect(left, top, width > 4 ? width - 1 : width, row - 1);
        if (width > 30 && context.measureText(name).width < width - 8) {
          context.fillStyle = "#1b2430";
          context.fillText(name, left + 4, top + row / 2);
        }
      };
      context.globalAlpha = marked.region < 0 ? 1 : 0.3;
      eachVisibleCall(track, paint);
      context.globalAlpha = 1;
      if (marked.region >= 0) eachVisibleCall(track, (i, left, width) => track.region[i] === marked.region && paint(i, left, width));
    },
    regionAt: (time, y) => track.region[callAt(track, time, depthAt(y))] ?? -1,
    tell(time, y) {
      const i = callAt(track, time, depthAt(y));
      if (i < 0) return [[null, track.label], [null, "in no region"]];
      const name = data.names[track.region[i]], length = quantity(track.end[i] - track.start[i], "s");
      const text = track.calls[i] > 1 ? `${track.calls[i]} short calls in ${length}; the longest is ${name}` : `${name}: ${length}`;
      return [[null, track.label], [regionColour(track.region[i]), text]];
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
    eachVisibleCall(track, (i, left, width) => {
      if (width < 3) return;
      context.clearRect(left, top, width, height);
      context.fillStyle = regionColour(track.region[i]);
      context.fillRect(left, top, width, height);
    });
  }
  context.globalAlpha = 1;
}
