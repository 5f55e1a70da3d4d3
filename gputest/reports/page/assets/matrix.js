// A sheet as a table. Of a large one it is a window, which the arrow keys and a minimap move.

const WINDOW = { rows: 24, columns: 32 };
const LONGEST_UPRIGHT_LABEL = 7;

/** The sheet's sides and `caseAt(row, column)`. A long list is wrapped into rows. */
function shapeOf(sheet) {
  let { rows, columns } = sheet;
  if (!columns.axes.length) {
    const width = sheet.count <= 600 ? 25 : sheet.count <= 20_000 ? 100 : 500;
    const starts = range(0, Math.ceil(sheet.count / width));
    rows = { axes: rows.axes, lines: starts.map((row) => sheet.rows.lines[row * width]) };
    columns = { axes: ["offset"], lines: range(0, width).map((at) => [String(at)]) };
  }
  const [height, width] = [rows.lines.length, columns.lines.length];
  const cases = new Int32Array(height * width).fill(-1);
  for (const at of casesOf(sheet)) cases[run.cases.cell[at]] = at;
  return { rows, columns, height, width, caseAt: (row, column) => cases[row * width + column] };
}

/** By value: its start, and the part in which it differs from the value most like it. */
function shortLabels(values, room) {
  const sorted = [...new Set(values)].sort().map((value) => [...value]);
  const alike = (a, b = []) => (a.findIndex((letter, at) => letter !== b[at]) + 1 || a.length) - 1;
  const labels = sorted.map((letters, at) => {
    const same = Math.max(alike(letters, sorted[at - 1]), alike(letters, sorted[at + 1]));
    const from = Math.min(same - 3, letters.length - room + 5);
    const isCut = letters.length > room && same >= room - 2;
    const kept = isCut ? [...letters.slice(0, 4), "…", ...letters.slice(from)] : letters;
    return [letters.join(""), (kept.length > room ? [...kept.slice(0, room - 1), "…"] : kept).join("")];
  });
  const sharing = groupBy(labels, ([, label]) => label);
  return new Map(labels.map(([value, label]) => [value, sharing.get(label).length > 1 ? value : label]));
}

/** For each of these lines, the headings that begin at it, by axis. Equal neighbours share one. */
function headingsOf(side, start, end, spanAttribute) {
  const latest = [];
  const room = spanAttribute === "colSpan" ? 18 : 32;
  side.labels ??= side.axes.map((_, axis) => shortLabels(side.lines.map((line) => line[axis]), room));
  return range(start, end).map((line) => {
    let isNew = line === start;
    return side.lines[line].map((value, axis) => {
      const isOuter = axis < side.axes.length - 1;
      isNew ||= !isOuter || value !== side.lines[line - 1][axis];
      if (!isNew) return void latest[axis][spanAttribute]++;
      const label = h("span", { title: value }, side.labels[axis].get(value));
      return (latest[axis] = h(isOuter ? "th.outer" : "th", label));
    });
  });
}

function tableHead({ rows, columns }, left, right) {
  const headings = headingsOf(columns, left, right, "colSpan");
  const name = (text, colspan) => h("th.axis", { colspan }, h("span", text));
  const lines = columns.axes.map((axis, level) => {
    const cells = headings.map((each) => each[level]).filter(Boolean);
    const room = (cell) => (right - left > 16 ? 3 : LONGEST_UPRIGHT_LABEL) * cell.colSpan;
    if (cells.some((cell) => cell.textContent.length > room(cell))) {
      for (const cell of cells) cell.classList.add("sideways");
    }
    return h("tr", name(`${axis} →`, rows.axes.length), cells);
  });
  return h(
    "thead",
    lines,
    h(
      "tr",
      rows.axes.map((axis) => name(`${axis} ↓`, 1)),
    ),
  );
}

function cellOf(tag, at, label = "") {
  const { tone, sign } = statusOf(at);
  const attributes = { "data-case": at, "aria-label": describeCase(at), tabindex: -1 };
  return h(`${tag}.cell.${tone}.${matched[at] ? "" : "faded"}`, attributes, sign, label);
}

/** The gravest of the cases that match. */
function gravestOf(sheet) {
  const { status, cell } = run.cases;
  const isBefore = (a, b) =>
    (matched[b] - matched[a] || status[a] - status[b] || cell[a] - cell[b]) < 0;
  return casesOf(sheet).reduce((best, at) => (isBefore(at, best) ? at : best));
}

function matrixOf(sheet) {
  const shape = shapeOf(sheet);
  const { height, width, caseAt } = shape;
  const fitting = clamp(Math.floor((innerWidth - 200) / 29), 8, WINDOW.columns);
  const isWhole = height <= WINDOW.rows && width <= WINDOW.columns;
  const size = isWhole ? [height, width] : [Math.min(height, 12), Math.min(width, fitting)];
  const element = h("table.matrix", { role: "grid", "aria-label": sheet.title, onkeydown });
  const minimap = !isWhole && minimapOf(shape, centreOn);
  let corner, cursor;

  const placeOf = (at) => [Math.floor(run.cases.cell[at] / width), run.cases.cell[at] % width];
  const cellAt = (place) => element.querySelector(`[data-case="${caseAt(...place)}"]`);

  function show(top, left) {
    corner = [top, left] = [clamp(top, 0, height - size[0]), clamp(left, 0, width - size[1])];
    const [bottom, right] = [top + size[0], left + size[1]];
    const cell = (at) => (at < 0 ? h("td") : cellOf("td", at));
    const lines = headingsOf(shape.rows, top, bottom, "rowSpan").map((headings, row) =>
      h(
        "tr",
        headings,
        range(left, right).map((column) => cell(caseAt(top + row, column))),
      ),
    );
    element.replaceChildren(tableHead(shape, left, right), h("tbody", lines));
    const upright = [...element.tHead.querySelectorAll("th:not(.axis, .outer, .sideways)")];
    element.style.setProperty(
      "--label",
      Math.max(0, ...upright.map((th) => th.textContent.length)),
    );
    (cellAt(cursor) ?? element.querySelector(".cell"))?.setAttribute("tabindex", 0);
    if (minimap) minimap.frame(corner, size);
  }

  function centreOn(row, column) {
    cursor = [row, column];
    show(row - (size[0] >> 1), column - (size[1] >> 1));
  }

  function onkeydown(event) {
    const jumps = { PageUp: [-1, 0], PageDown: [1, 0], Home: [0, -1], End: [0, 1] };
    const step = ARROWS.get(event.key) ?? jumps[event.key];
    if (!step || event.altKey || !event.target.dataset.case) return;
    event.preventDefault();
    let steps = ARROWS.has(event.key) ? 1 : step[0] ? size[0] : width;
    let [row, column] = (cursor = placeOf(Number(event.target.dataset.case)));
    while (steps > 0) {
      [row, column] = [row + step[0], column + step[1]];
      if (row < 0 || row >= height || column < 0 || column >= width) break;
      if (caseAt(row, column) >= 0) [cursor, steps] = [[row, column], steps - 1];
    }
    show(...corner.map((start, side) => clamp(start, cursor[side] - size[side] + 1, cursor[side])));
    cellAt(cursor).focus();
  }

  centreOn(...placeOf(gravestOf(sheet)));
  return h(".stack", minimap && minimap.element, h(".scroll", element));
}
