// One case: its repro line, its panel, and its line in the list of all cases.

const signOf = ({ tone, sign }) => h(`span.sign.${tone}`, { "aria-hidden": true }, sign);

function caseLink(at, text) {
  return h("button.link.mono", { onclick: () => openCase(at) }, text);
}

function reproLine(line) {
  const code = h("code", line);
  const button = h("button", { onclick: copy, "aria-live": "polite" }, "Copy");
  async function copy() {
    for (const each of document.querySelectorAll(".repro button")) each.textContent = "Copy";
    let isCopied = true;
    try {
      await navigator.clipboard.writeText(line);
    } catch {
      // Pages served over plain HTTP, or in a CI service's frame, have no clipboard API.
      getSelection().selectAllChildren(code);
      isCopied = document.execCommand("copy");
    }
    button.textContent = isCopied ? "Copied" : "Press Ctrl+C";
  }
  return h(".repro", code, button);
}

function attemptFolds(attempts) {
  return attempts.map(({ worker, cause, message }, at) => {
    const label = `Try ${at + 1}${worker ? ` on ${worker}` : ""}: ${cause ?? "failed"}`;
    return fold(label.replaceAll("_", " "), () => longText(message));
  });
}

function earlierTests({ worker, count, latest }) {
  if (!count) return h("p.dim", `It was the first test on ${worker}.`);
  const which = count > latest.length ? `. The last ${latest.length}` : "";
  const label = `${worker} ran ${plural(count, "test")} before it${which}, latest first`;
  const list = () => paged(h(".stack.entries.before"), latest, caseEntry, { first: 5 });
  return fold(label, list, true);
}

/** Settles when the browser has gone back from the panel that was closed last. */
let panelLeft = null;

/** An open panel is a step in the browser's history, so that Back closes it. */
function setUpPanel() {
  const dialog = byId("case");
  if (history.state?.isPanel) history.replaceState(null, "");
  addEventListener("popstate", () => history.state?.isPanel || dialog.close());
  dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
  dialog.addEventListener("close", () => {
    if (dialog.open || !history.state?.isPanel) return;
    panelLeft = new Promise((resolve) => addEventListener("popstate", resolve, { once: true }));
    history.back();
  });
}

async function openCase(at) {
  const { message, repro, lastPassed, phase, signal, attempts, site, stress } = await detailOf(at);
  await panelLeft;
  const [dialog, status] = [byId("case"), statusOf(at)];
  const { duration, compiling, gpuMemory, hostMemory } = run.cases;
  const hasParameters = run.cases.name[at].startsWith("[");
  const facts = [
    ...parametersOf(at).filter(([name]) => hasParameters || name !== "test"),
    ["Cause", status.tone === "bad" && causeOf(at)],
    ["Phase", phase],
    ["Signal", signal],
    ["Worker", workerOf(at)],
    ["Took", workerOf(at) && formatTime(duration[at])],
    ["Compiling", compiling[at] && formatTime(compiling[at])],
    ["GPU memory", gpuMemory[at] && `${number(gpuMemory[at])} MiB`],
    ["Host memory", hostMemory[at] && `${number(hostMemory[at])} MiB`],
    ["Failed", stress],
    ["Last passed at", lastPassed],
  ];
  const close = h("button.end", { onclick: () => dialog.close() }, "Close");
  dialog.replaceChildren(
    h(
      ".stack",
      h(".row", signOf(status), h("b", status.label), close),
      h("h3.mono", idOf(at)),
      definitions(
        "facts",
        facts.filter(([, value]) => value),
      ),
      site && h("p.mono.site", site),
      repro && reproLine(repro),
      run.timeline?.deaths.filter((death) => death.at === at).map(earlierTests),
      message && longText(message),
      attemptFolds(attempts),
    ),
  );
  if (!history.state?.isPanel) history.pushState({ isPanel: true }, "");
  if (dialog.open) close.focus();
  else dialog.showModal();
  hideTip();
}

function caseEntry(at) {
  const status = statusOf(at);
  const facts = [archOf(at), status.label, workerOf(at) && formatTime(run.cases.duration[at])];
  const remark = h("span.dim", facts.filter(Boolean).join(" · "));
  const entry = h(".entry", signOf(status), caseLink(at, idOf(at)), remark);
  detailOf(at).then(({ message }) => message && entry.append(h("p.dim", headlineOf(message))));
  return entry;
}

/** It outlasts a search. */
let caseOrder = 0;

function caseList(cases) {
  const { status, duration } = run.cases;
  const orders = [
    ["Gravest first", (a, b) => status[a] - status[b]],
    ["Slowest first", (a, b) => duration[b] - duration[a]],
  ];
  const list = h(".stack.entries");
  const button = h("button.end", { onclick: () => sortBy(1 - caseOrder) });
  function sortBy(order) {
    caseOrder = order;
    button.textContent = orders[1 - order][0];
    list.replaceChildren();
    paged(list, cases.toSorted(orders[order][1]), caseEntry, { first: 10, step: 100 });
  }
  sortBy(caseOrder);
  return h(".card.stack", h(".row", h("span.dim", plural(cases.length, "case")), button), list);
}
