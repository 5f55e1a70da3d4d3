// Builds elements. Text only ever enters the page as text nodes.

const byId = (id) => document.getElementById(id);

/** `h("p.dim", {title: "a", onclick}, ...children)`. The attributes may be left out. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}

function styled(element, style) {
  Object.assign(element.style, style);
  return element;
}

/** A section with nothing to show is hidden, with its link. */
function fillSection(id, content) {
  byId(id).hidden = !content;
  byId(id).lastElementChild.replaceChildren(content || "");
  const link = document.querySelector(`#contents [href="#${id}"]`);
  if (link) link.hidden = !content;
}

/** Renders the first items, and a button for more. `holder` wraps the button where needed. */
function paged(parent, items, render, { first = 20, step = 50, holder = (button) => button } = {}) {
  let shown = 0;
  const button = h("button.more", { onclick: showMore });
  const end = holder(button);
  function show(count) {
    const added = items.slice(shown, (shown += count)).map((item) => render(item));
    end.before(...added);
    const left = items.length - shown;
    button.textContent = `Show ${number(Math.min(step, left))} more`;
    if (left > step) button.append(` of ${number(left)}`);
    if (left <= 0) end.remove();
    return added;
  }
  function showMore() {
    const [next] = show(step);
    next.tabIndex = -1;
    next.focus({ preventScroll: true });
  }
  parent.append(end);
  show(first);
  return parent;
}

/** Its content is made when it first opens. */
function fold(label, makeContent, open = false) {
  const element = h("details", h("summary", label));
  const fill = () => element.children.length === 1 && element.append(makeContent());
  element.addEventListener("toggle", fill);
  if (open) fill();
  element.open = open;
  return element;
}

function longText(text) {
  const size = 100_000;
  const starts = Array.from({ length: Math.ceil(text.length / size) }, (_, at) => at * size);
  const piece = (start) => h("span", text.slice(start, start + size));
  return paged(h("pre", { tabindex: 0 }), starts, piece, { first: 1, step: 1 });
}

function definitions(kind, pairs) {
  return paged(h(`dl.${kind}`), pairs, ([name, value]) => h("", h("dt", name), h("dd", value)), {
    first: 40,
  });
}

/** The columns from `firstNumber` on are aligned as numbers. */
function table(headings, items, cellsOf, firstNumber) {
  const line = (tag, cells) =>
    h(
      "tr",
      cells.map((cell, at) =>
        h(at < firstNumber ? tag : `${tag}.number`, { "data-label": headings[at] }, cell),
      ),
    );
  const holder = (button) => h("tr", h("td", { colspan: headings.length }, button));
  const body = paged(h("tbody"), items, (item) => line("td", cellsOf(item)), { first: 40, holder });
  return h(".scroll", h("table.list", h("thead", line("th", headings)), body));
}

function meter(parts) {
  const part = ([tone, size]) => styled(h(`.${tone}`), { flexGrow: size });
  return h(".meter", { "aria-hidden": true }, parts.filter(([, size]) => size > 0).map(part));
}

function showTip(text, x, y) {
  const tip = byId("tip");
  tip.textContent = text;
  styled(tip, { left: 0, top: 0 }).hidden = false;
  const left = clamp(x + 12, 4, document.documentElement.clientWidth - tip.offsetWidth - 4);
  const top = y + 20 + tip.offsetHeight < innerHeight ? y + 16 : y - tip.offsetHeight - 28;
  styled(tip, { left: `${left}px`, top: `${top}px` });
}

function hideTip() {
  byId("tip").hidden = true;
}

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const range = (start, end) => Array.from({ length: end - start }, (_, at) => start + at);
const number = (count) => String(count).replace(/\B(?=(\d{3})+$)/g, ",");
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const ARROWS = new Map(
  Object.entries({ ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }),
);

function formatTime(microseconds, digits = 3) {
  const short = (value) => Number(value.toPrecision(digits));
  if (microseconds < 1e6) return `${short(microseconds / 1e3)} ms`;
  if (microseconds < 120e6) return `${short(microseconds / 1e6)} s`;
  const seconds = Number((microseconds / 1e6).toFixed(digits > 3 ? 3 : 0));
  const parts = [
    Math.floor(seconds / 3600),
    Math.floor(seconds / 60) % 60,
    +(seconds % 60).toFixed(3),
  ];
  return parts.flatMap((part, at) => (part ? `${part} ${["h", "min", "s"][at]}` : [])).join(" ");
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** The index of the last item that is at most `value`, or -1. */
function lastAtMost(sorted, value) {
  let [low, high] = [-1, sorted.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (sorted[middle] <= value) low = middle;
    else high = middle - 1;
  }
  return low;
}
