// Zooms, pans and reads the timeline by mouse, touch, keyboard and buttons.

const KEY_STEPS = 50, TAP_PIXELS = 4;
const stageX = (event) => event.clientX - byId("stage").getBoundingClientRect().left;
const pointOf = (event) => ({ x: event.clientX, y: event.clientY });

function zoom(factor, around = (axis.from + axis.to) / 2) {
  setWindow(around - (around - axis.from) * factor, around + (axis.to - around) * factor);
}

// By a share of the window.
function pan(share) {
  const shift = share * (axis.to - axis.from);
  setWindow(axis.from + shift, axis.to + shift);
}

function listen(target, types, wanted, handle) {
  for (const type of types.split(" ")) target.addEventListener(type, (event) => wanted(event) && handle(event));
}

function setUpMouse(stage) {
  const isMouse = (event) => event.pointerType !== "touch";
  let dragFrom = null;
  listen(stage, "pointerdown", isMouse, (event) => { dragFrom = event.button === 0 ? clampX(stageX(event)) : null; });
  listen(stage, "pointermove", isMouse, (event) => {
    const x = clampX(stageX(event));
    readAt(pointOf(event));
    if (dragFrom !== null) overlay("selection", Math.min(x, dragFrom), Math.abs(x - dragFrom));
  });
  listen(stage, "pointerleave", isMouse, () => readAt(null, reading.key));
  listen(window, "pointerup pointercancel", isMouse, (event) => {
    const from = dragFrom, x = clampX(stageX(event));
    dragFrom = null;
    byId("selection").hidden = true;
    if (event.type === "pointerup" && from !== null && Math.abs(x - from) >= TAP_PIXELS) {
      setWindow(timeOf(Math.min(x, from)), timeOf(Math.max(x, from)));
    }
  });
  stage.addEventListener("wheel", (event) => {
    if (event.ctrlKey || event.metaKey) zoom(Math.exp(event.deltaY / 300), timeOf(clampX(stageX(event))));
    else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan((event.deltaX || event.deltaY) / axis.width);
    else return;
    event.preventDefault();
  }, { passive: false });
  stage.ondblclick = () => setWindow(...whole);
}

// Each finger keeps the time that it came down on: one pans, and two zoom. A tap reads.
function setUpTouch(stage) {
  const isTouch = (event) => event.pointerType === "touch", fingers = new Map();
  const isDown = (event) => fingers.has(event.pointerId);
  const hold = () => fingers.forEach((finger) => { finger.time = timeOf(finger.x); });
  listen(window, "pointerdown", isTouch, () => readAt(null));
  listen(stage, "pointerdown", isTouch, (event) => {
    fingers.set(event.pointerId, { x: stageX(event), firstX: stageX(event), taps: true });
    if (fingers.size > 1) fingers.forEach((finger) => { finger.taps = false; });
    hold();
  });
  listen(stage, "pointermove", isDown, (event) => {
    const moved = fingers.get(event.pointerId);
    moved.x = stageX(event);
    moved.taps &&= Math.abs(moved.x - moved.firstX) < TAP_PIXELS;
    const [first, second] = fingers.values();
    const perPixel = second ? (second.time - first.time) / (second.x - first.x) : (axis.to - axis.from) / axis.width;
    if (moved.taps || !(perPixel > 0 && perPixel < Infinity)) return;
    const from = first.time - (first.x - axis.gutter) * perPixel;
    setWindow(from, from + axis.width * perPixel);
  });
  listen(stage, "pointerup pointercancel", isDown, (event) => {
    if (event.type === "pointerup" && fingers.get(event.pointerId).taps) readAt(pointOf(event));
    fingers.delete(event.pointerId);
    hold();
  });
}

function setUpKeyboard(stage) {
  const key = { share: 0.5, stop: 0 }, around = () => axis.from + key.share * (axis.to - axis.from);
  const sideways = (direction, pans) => {
    const share = key.share + direction / KEY_STEPS;
    key.share = pans ? key.share : Math.max(0, Math.min(1, share));
    if (pans || share !== key.share) pan(direction / (pans ? 4 : KEY_STEPS));
  };
  const downwards = (direction) => { key.stop = Math.max(0, Math.min(chartStops().length - 1, key.stop + direction)); };
  const actions = {
    ArrowLeft: (event) => sideways(-1, event.shiftKey),
    ArrowRight: (event) => sideways(1, event.shiftKey),
    ArrowUp: () => downwards(-1),
    ArrowDown: () => downwards(1),
    "+": () => zoom(0.5, around()),
    "=": () => zoom(0.5, around()),
    "-": () => zoom(2, around()),
    0: () => setWindow(...whole),
    Enter: () => markRegion(regionRead() === marked.region ? -1 : regionRead()),
    Escape: () => markRegion(-1),
  };
  const read = () => {
    const stop = chartStops()[Math.min(key.stop, chartStops().length - 1)];
    if (stop) {
      const pinned = byId("pinned"), covers = pinned.classList.contains("sticky") && !pinned.contains(stop.chart.canvas);
      const y = stop.chart.canvas.getBoundingClientRect().top + stop.y, least = (covers ? pinned.offsetHeight : 0) + 10;
      scrollBy(0, Math.min(0, y - least) + Math.max(0, y - innerHeight + PANEL_HEIGHT));
    }
    readAt(null, key);
  };
  stage.onkeydown = (event) => {
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    read();
    actions[event.key](event);
    read();
  };
  stage.onfocus = () => stage.matches(":focus-visible") && read();
  stage.onblur = () => readAt(reading.pointer);
}

function setUpNavigation() {
  for (const setUp of [setUpMouse, setUpTouch, setUpKeyboard]) setUp(byId("stage"));
  addEventListener("scroll", showTip, { capture: true, passive: true });
  byId("earlier").onclick = () => pan(-0.25);
  byId("later").onclick = () => pan(0.25);
  byId("zoom-in").onclick = () => zoom(0.5);
  byId("zoom-out").onclick = () => zoom(2);
  byId("reset").onclick = () => setWindow(...whole);
}
