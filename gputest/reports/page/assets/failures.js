// Failures by cause and then by error or test, so that one test with thousands hides no other.

function failureList(cases) {
  const failures = cases.filter(causeOf);
  const isFlaky = ([cause]) => cause === "flaky";
  const causes = [...groupBy(failures, causeOf)].sort(
    (a, b) => isFlaky(a) - isFlaky(b) || b[1].length - a[1].length,
  );
  const inFull = failures.length <= 2;
  return (
    causes.length &&
    h(
      ".stack",
      causes.map((each) => causeGroup(...each, inFull)),
    )
  );
}

function causeGroup(cause, failures, inFull) {
  const passed = cause === "flaky" ? ", passed on a retry" : "";
  const heading = h("h3", cause, h("span.dim", ` · ${plural(failures.length, "case")}${passed}`));
  const group = h(`.cause.stack.${statusOf(failures[0]).tone}`, heading);
  const groups = [...groupBy(failures, (at) => errorOf(at) ?? run.sheetOf[at]).values()];
  return paged(group, groups, (each) => failureCard(each, inFull), { first: 6, step: 20 });
}

function testHeading([sheet, failures]) {
  const ran = casesOf(sheet).filter(hasRun).length;
  return h(
    ".row",
    titleOf(sheet, "h4"),
    h("span.dim", `${number(failures.length)} of ${plural(ran, "case")} that ran`),
    sheet.count > 1 && h("button.end", { onclick: () => revealSheet(sheet) }, "Show grid"),
  );
}

/** For the cases that share an error, or else for those of one sheet. */
function failureCard(failures, inFull) {
  const [leader] = failures;
  const shared = errorOf(leader);
  const tests = [...groupBy(failures, (at) => run.sheetOf[at])];
  const card = h(
    ".card.stack",
    paged(h(".stack"), tests, testHeading, { first: 5 }),
    shared && h("p.shared.dim", shared.join("\n")),
  );
  // Each of a file's tests has a story of its own; the cases of one test mostly share theirs.
  const isOneTest = run.cases.name[leader].startsWith("[");
  const first = !isOneTest ? 8 : failures.length <= 3 ? 3 : 2;
  const nameOf = (at) => (tests.length === 1 && run.cases.name[at].replace(/^::/, "")) || idOf(at);
  const line = (at) => failure(at, nameOf(at), { inFull, isTold: shared && at !== leader });
  return paged(card, failures, line, { first, step: 25 });
}

function failure(at, name, { inFull, isTold }) {
  const heading = h(".row", caseLink(at, name));
  const element = h("article.failure.stack", heading);
  detailOf(at).then(({ message, repro, lastPassed, phase, signal, attempts, site, stress }) => {
    const headline = headlineOf(message || attempts.at(-1)?.message || "");
    const facts = [
      archOf(at) && `on ${archOf(at)}`,
      phase && phase !== "call" && `in ${phase}`,
      signal,
      stress && `failed ${stress}`,
      lastPassed && `last passed at ${lastPassed.slice(0, 12)}`,
    ];
    heading.append(
      h("span.headline", !isTold && headline),
      h("span.dim.end", facts.filter(Boolean).join(" · ")),
    );
    if (site && !isTold) element.append(h("p.mono.site", site));
    element.append(reproLine(repro));
    if (!isTold && message.length > headline.length) {
      element.append(fold("Traceback and output", () => longText(message), inFull));
    }
    element.append(...attemptFolds(attempts));
  });
  return element;
}
