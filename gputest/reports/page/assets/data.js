// Reads the embedded data. A case is a number: its place in each column of `run.cases`.

let run;

async function unpack(name) {
  const { type, textContent } = byId(`data-${name}`);
  if (type === "application/json") return JSON.parse(textContent);
  const binary = atob(textContent);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

async function loadRun() {
  run = await unpack("run");
  run.count = run.cases.name.length;
  run.sheetOf = new Array(run.count);
  let first = 0;
  for (const sheet of run.sheets) {
    sheet.first = first;
    run.sheetOf.fill(sheet, first, (first += sheet.count));
  }
}

const idOf = (at) => run.sheetOf[at].title + run.cases.name[at];
const statusOf = (at) => run.statuses[run.cases.status[at]];
const casesOf = (sheet) => range(sheet.first, sheet.first + sheet.count);
const pick = ({ values, picks }, at) => values[picks[at]];
const archOf = (at) => pick(run.cases.arch, at);
const causeOf = (at) => pick(run.cases.cause, at);
const workerOf = (at) => pick(run.cases.worker, at);
/** The lines about the error that it shares, if it does. */
const errorOf = (at) => pick(run.cases.error, at);
const hasRun = (at) => run.cases.ran[at];

/** Pairs of a status and its count, for the statuses that these cases have. */
function countStatuses(first, count) {
  const counts = run.statuses.map(() => 0);
  for (let at = first; at < first + count; at++) counts[run.cases.status[at]]++;
  return run.statuses.map((status, at) => [status, counts[at]]).filter(([, count]) => count);
}

function parametersOf(at) {
  const { rows, columns, fixed } = run.sheetOf[at];
  const [cell, width] = [run.cases.cell[at], columns.lines.length];
  const named = (side, line) => side.axes.map((name, axis) => [name, side.lines[line][axis]]);
  return [...named(rows, Math.floor(cell / width)), ...named(columns, cell % width), ...fixed];
}

function describeCase(at) {
  const took = workerOf(at) ? ` in ${formatTime(run.cases.duration[at])}` : "";
  return `${idOf(at)}\n${statusOf(at).label}${archOf(at) ? ` on ${archOf(at)}` : ""}${took}`;
}

const chunks = new Map();

function chunkOfDetails(at) {
  const named = ([message, repro, lastPassed, phase, signal, tries, site, stress]) => {
    const attempts = tries.map(([worker, cause, message]) => ({ worker, cause, message }));
    return { message, repro, lastPassed, phase, signal, attempts, site, stress };
  };
  if (!chunks.has(at))
    chunks.set(
      at,
      unpack(`details-${at}`).then((chunk) => chunk.map(named)),
    );
  return chunks.get(at);
}

async function detailOf(at) {
  const detail = run.cases.detail[at];
  if (detail < 0) return { message: "", attempts: [] };
  const chunk = lastAtMost(run.detailStarts, detail);
  return (await chunkOfDetails(chunk))[detail - run.detailStarts[chunk]];
}

async function allDetails() {
  return (await Promise.all(run.detailStarts.map((_, at) => chunkOfDetails(at)))).flat();
}

function headlineOf(message) {
  const line = message.split("\n", 1)[0];
  return line.length > 400 ? `${line.slice(0, 400)}…` : line;
}
