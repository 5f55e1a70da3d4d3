// The diagnosis, coverage debt and benchmarks.

const lines = (texts) =>
  paged(h(".stack.entries"), texts, (text) => h("p.mono", text), { step: 200 });

function diagnosisCard({ verdict, facts, failing }) {
  return h(
    ".card.stack",
    h("h3", verdict),
    definitions("fields", facts),
    failing.length && fold(plural(failing.length, "failing case"), () => lines(failing)),
  );
}

function debtCard({ isOwed, scope, age, archs, lists, rotation, advice }) {
  const archCells = ({ name, cases, never, stale }) => {
    const recent = Math.max(0, cases - never - stale);
    const shares = meter([
      ["passed", recent],
      ["flaky", stale],
      ["missing", never],
    ]);
    return [name, shares, ...[cases, recent, stale, never].map(number)];
  };
  const archHeadings = ["Architecture", "", "Cases", `Ran within ${age}`, "Stale", "Never ran"];
  const adviceHeadings = ["Test", "To shorten the fast lane", "Cases", "Time"];
  return h(
    ".card.stack.debt",
    h("h3", isOwed ? "Some cases have not had their turn." : "None of the cases checked is owed a run."),
    h("p.dim", scope),
    archs.length && table(archHeadings, archs, archCells, 2),
    lists.map(debtList),
    rotation.map((text) => h("p.dim", text)),
    advice.length && table(adviceHeadings, advice, (cells) => cells, 2),
  );
}

function debtList({ heading, tests }) {
  const count = tests.reduce((sum, [, cases]) => sum + cases.length, 0);
  const ofTest = ([test, cases]) =>
    cases.length === 1
      ? h("p.mono", test + cases[0])
      : fold(h("span.mono", `${test}: ${plural(cases.length, "case")}`), () => lines(cases));
  return fold(`${heading}: ${plural(count, "case")}`, () =>
    paged(h(".stack.entries"), tests, ofTest),
  );
}

function benchmarkCard({ name, headings, rows, caveats }) {
  const cellsOf = ({ label, backend, isBaseline, isSlower, share, figures }) => {
    const bar = meter([[isSlower ? "bad" : isBaseline ? "skipped" : "compiled", 1]]);
    styled(bar, { width: `${100 * share}%`, minWidth: "2px" });
    return [h("span.mono", label), backend, h(".gauge", bar), ...figures];
  };
  return h(
    ".card.stack",
    h("h3.mono", name),
    table(["Case", "Backend", "Time, shorter is faster", ...headings], rows, cellsOf, 3),
    paged(h(".stack"), caveats, (text) => h("p.notice.flaky", text), { first: 3 }),
  );
}

function benchmarkList(runs) {
  const ofRun = ({ rates, tables }) =>
    paged(h(".stack", rates && h("p.dim", rates)), tables, benchmarkCard, { first: 12, step: 12 });
  return runs.length && paged(h(".stack"), runs, ofRun, { first: 4, step: 4 });
}
