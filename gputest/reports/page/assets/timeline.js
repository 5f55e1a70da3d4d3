// The timeline's card: zooming, pointing, and the keyboard.

function timelineCard({ lanes, isEstimated }) {
  let end = 1000;
  for (const [index, lane] of lanes.entries()) {
    Object.assign(lane, { index, isRetried: new Set(lane.retried) });
    end = lane.starts.reduce((most, start, bar) => Math.max(most, start + lane.lengths[bar]), end);
  }
  const roomy = clamp(Math.floor(360 / lanes.length), 14, 34);
  const pitch = Math.min(roomy, Math.max(2, Math.floor(900 / lanes.length)), 8000 / lanes.length);
  const view = { from: 0, to: end, pitch, cursor: null, dragged: null };
  const spoken = h("p.dim", { role: "status" });
  const canvas = h("canvas.lanes", {
    tabindex: 0,
    role: "application",
    "aria-label": "Timeline. Arrow keys move between tests, Enter opens one, plus and minus zoom.",
    onredraw: draw,
    onkeydown,
    onpointerdown,
    onpointermove,
    onpointerup,
    onpointercancel: () => endDrag(),
    onpointerleave: hideTip,
    ondblclick: () => show(0, end),
  });
  canvas.style.height = `${AXIS_HEIGHT + lanes.length * pitch + 4}px`;
  // A large run opens sooner if its timeline is drawn only when the reader comes near.
  const isSmall = run.count < 10_000;
  let isNear = isSmall;
  const approach = (entries) => {
    isNear = isSmall || entries.at(-1).isIntersecting;
    draw();
  };
  new IntersectionObserver(approach, { rootMargin: "100% 0px" }).observe(canvas);
  new ResizeObserver(draw).observe(canvas);
  addEventListener("beforeprint", () => drawLanes(canvas, lanes, view));

  function draw() {
    if (isNear && matched) drawLanes(canvas, lanes, view);
  }

  function show(from, span) {
    span = clamp(span, Math.max(1000, end / 1e9), end);
    view.from = clamp(from, 0, end - span);
    view.to = view.from + span;
    draw();
  }

  function zoom(factor) {
    const span = (view.to - view.from) * factor;
    const centre = view.cursor
      ? view.cursor.lane.starts[view.cursor.bar]
      : (view.from + view.to) / 2;
    show(centre - span / 2, span);
  }

  function describe({ lane, bar }) {
    const at = lane.cases[bar];
    if (lane.isRetried.has(bar))
      return `${idOf(at)}\nan earlier try, of ${formatTime(lane.lengths[bar])}`;
    const compiling = run.cases.compiling[at];
    return `${describeCase(at)} on ${workerOf(at)}${compiling ? `, ${formatTime(compiling)} compiling` : ""}`;
  }

  /** Of the bars within a few pixels, the gravest, and then the nearest. */
  function barAt({ offsetX, offsetY }) {
    const lane = lanes[Math.floor((offsetY - AXIS_HEIGHT) / pitch)];
    if (!lane || offsetX < view.left) return null;
    const [from, time, to] = [-3, 0, 3].map((slack) => timeAt(view, offsetX + slack));
    const distance = (bar) =>
      Math.max(0, lane.starts[bar] - time, time - lane.starts[bar] - lane.lengths[bar]);
    const status = (bar) => run.cases.status[lane.cases[bar]];
    const [bar] = range(Math.max(0, lastAtMost(lane.starts, from)), lastAtMost(lane.starts, to) + 1)
      .filter((each) => lane.starts[each] + lane.lengths[each] >= from)
      .sort((a, b) => status(a) - status(b) || distance(a) - distance(b));
    return bar === undefined ? null : { lane, bar };
  }

  function onpointerdown(event) {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    view.dragged = [event.offsetX, event.offsetX];
  }

  function onpointermove(event) {
    const found = !view.dragged && barAt(event);
    if (found) showTip(describe(found), event.clientX, event.clientY);
    else hideTip();
    if (!view.dragged) return;
    view.dragged[1] = event.offsetX;
    draw();
  }

  function endDrag() {
    const edges = view.dragged?.sort((a, b) => a - b);
    view.dragged = null;
    draw();
    return edges;
  }

  function onpointerup(event) {
    const edges = endDrag();
    if (!edges) return;
    const [from, to] = edges.map((x) => timeAt(view, x));
    if (edges[1] - edges[0] > 6) return show(from, to - from);
    const found = barAt(event);
    if (!found) return;
    view.cursor = found;
    spoken.textContent = describe(found);
    draw();
    openCase(found.lane.cases[found.bar]);
  }

  function moveCursor([down, along]) {
    const from = view.cursor ?? { lane: lanes[0], bar: 0 };
    const lane = view.cursor
      ? lanes[clamp(from.lane.index + down, 0, lanes.length - 1)]
      : from.lane;
    const next =
      lane === from.lane ? from.bar + along : lastAtMost(lane.starts, from.lane.starts[from.bar]);
    view.cursor = { lane, bar: view.cursor ? clamp(next, 0, lane.starts.length - 1) : 0 };
    spoken.textContent = describe(view.cursor);
    const start = lane.starts[view.cursor.bar];
    if (start < view.from || start > view.to) zoom(1);
    else draw();
  }

  function onkeydown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (ARROWS.has(event.key)) moveCursor(ARROWS.get(event.key));
    else if (event.key === "Enter" && view.cursor)
      openCase(view.cursor.lane.cases[view.cursor.bar]);
    else if (["+", "=", "-"].includes(event.key)) zoom(event.key === "-" ? 2 : 0.5);
    else return;
    event.preventDefault();
  }

  spoken.textContent = isEstimated
    ? "This record has no start times, so each worker's tests are laid end to end."
    : "Drag to zoom, and click a test to open it.";
  const buttons = [
    h("button", { onclick: () => zoom(0.5), "aria-label": "Zoom in" }, "+"),
    h("button", { onclick: () => zoom(2), "aria-label": "Zoom out" }, "−"),
    h("button", { onclick: () => show(0, end) }, "Whole run"),
  ];
  return h(".card.stack", h(".row", timelineKey(lanes), h(".zoom.end", buttons)), canvas, spoken);
}

function timelineKey(lanes) {
  const tones = new Set(run.statuses.map(({ tone }) => tone));
  if (lanes.some(({ retried }) => retried.length)) tones.add("flaky");
  if (run.cases.compiling.some(Boolean)) tones.add("compiling");
  const labels = {
    bad: "failed",
    flaky: "retried",
    passed: "passed",
    interpreted: "interpreted",
    compiled: "compiled",
    skipped: "skipped",
    compiling: "time in the compiler",
  };
  const shown = Object.entries(labels).filter(([tone]) => tones.has(tone));
  return shown.map(([tone, label]) => h(`span.key.${tone}`, label));
}
