// The search box and the outcome filters. `matched` has 1 for each case that they leave.

let matched;

const ESCAPES = /\\(?:x([89a-f].)|u(....)|U(000.....|0010....)|\\)/g;

/** pytest writes what is not ASCII in an id as escapes. */
function unescaped(id) {
  return id.replace(ESCAPES, (all, ...digits) => {
    const point = Number(`0x${digits[0] ?? digits[1] ?? digits[2]}`);
    return point ? String.fromCodePoint(point) : all;
  });
}

function patternsOf(query) {
  const literal = (word) => word.slice(0, 1000).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return query
    .split(/\s+/)
    .filter(Boolean)
    .map((word) => new RegExp(literal(word), "i"));
}

async function matchCases(patterns, statuses) {
  const left = new Uint8Array(run.count);
  for (let at = 0; at < run.count; at++) left[at] = !statuses.size || statuses.has(statusOf(at));
  for (const pattern of patterns) {
    const inId = (id) => pattern.test(id) || (id.includes("\\") && pattern.test(unescaped(id)));
    const has = ({ message }) => pattern.test(message);
    const inDetail = (await allDetails()).map((detail) => has(detail) || detail.attempts.some(has));
    for (let at = 0; at < run.count; at++) {
      if (left[at] && !inDetail[run.cases.detail[at]] && !inId(idOf(at))) left[at] = 0;
    }
  }
  return left;
}

/** The section that the reader is at, which stays in its place while others grow and shrink. */
function placeKeeper() {
  let [anchor, top, leftAt] = [null, 0, null];
  return (change) => {
    // A short result may have moved the page. The place is the reader's until they scroll.
    if (scrollY !== leftAt) {
      const isBelowBar = (each) => each.getBoundingClientRect().bottom > innerHeight / 4;
      const parts = [...document.querySelectorAll("main > header, main > section")];
      anchor = scrollY ? parts.find(isBelowBar) : null;
      top = anchor?.getBoundingClientRect().top;
    }
    change();
    if (anchor?.hidden) byId("filters").scrollIntoView();
    else if (anchor) scrollBy(0, anchor.getBoundingClientRect().top - top);
    leftAt = scrollY;
  };
}

/** Calls `show` with the matching cases and problems, now and after every change. */
function setUpSearch(show) {
  const box = byId("search");
  const chosen = new Set();
  const keepingPlace = placeKeeper();
  let [latest, timer] = [0, null];

  async function update() {
    const request = ++latest;
    const patterns = patternsOf(box.value);
    const left = await matchCases(patterns, chosen);
    if (request !== latest) return;
    matched = left;
    const cases = range(0, run.count).filter((at) => matched[at]);
    const problems = run.problems.filter(([, text]) => patterns.every((each) => each.test(text)));
    const share = (some, count, noun) => `${number(some.length)} of ${plural(count, noun)}`;
    const others = run.problems.length ? ` and ${share(problems, run.problems.length, "problem")}` : "";
    const summary = `${share(cases, run.count, "case")}${others} match`;
    const told =
      box.value.trim() || chosen.size ? [summary, h("button", { onclick: clear }, "Show all")] : [];
    for (const [status, button] of buttons) button.ariaPressed = chosen.has(status);
    keepingPlace(() => {
      byId("matches").replaceChildren(...told);
      show(cases, problems);
    });
  }

  function clear() {
    box.value = "";
    chosen.clear();
    box.focus();
    update();
  }

  const buttons = countStatuses(0, run.count).map(([status, count]) => {
    const onclick = () => {
      if (!chosen.delete(status)) chosen.add(status);
      update();
    };
    return [
      status,
      h("button", { onclick }, signOf(status), h("b", number(count)), ` ${status.label}`),
    ];
  });
  for (const [, button] of buttons) byId("filters").append(button);

  box.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(update, 120);
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === box || byId("case").open) return;
    event.preventDefault();
    box.focus();
    box.select();
  });
  return update();
}
