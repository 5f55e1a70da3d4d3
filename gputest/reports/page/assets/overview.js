// The header, the problems outside tests, and how the run was made.

function showContents() {
  for (const { id, dataset } of document.querySelectorAll("section[data-name]")) {
    byId("contents").append(h("a", { href: `#${id}` }, dataset.name));
  }
}

function showOverview() {
  const { word, tone, counts } = run.verdict;
  const notice = ([lead, rest]) => h("p.notice.flaky", h("b", lead), ` ${rest}`);
  byId("overview").append(
    h(`h1.${tone}`, word, " ", h("span.dim", counts)),
    definitions("facts", run.facts),
    ...run.notices.map(notice),
    meter(countStatuses(0, run.count).map(([status, count]) => [status.tone, count])),
  );
  fillSection("about", h(".card", definitions("fields", [...run.about, ...run.remarks])));
}

function problemList(problems) {
  return problems.length && paged(h(".stack.cause.bad"), problems, problemCard, { first: 10 });
}

function problemCard([kind, message]) {
  const headline = headlineOf(message);
  const rest = message.startsWith(headline) ? message.slice(headline.length) : message;
  return h(
    ".card.stack",
    h(".row", h("b", headline), h("span.dim.end", kind)),
    rest.trim() && longText(rest.replace(/^\n+/, "")),
  );
}
