// Shows what never changes, and then what the search narrows.

await loadRun();
setUpTheme();
setUpPanel();
showContents();
showOverview();
fillSection("diagnosis", run.diagnosis && diagnosisCard(run.diagnosis));
fillSection("benchmarks", benchmarkList(run.benchmarks));
fillSection("debt", run.debt && debtCard(run.debt));
fillSection("timeline", run.timeline && timelineCard(run.timeline));
await setUpSearch((cases, problems) => {
  fillSection("problems", problemList(problems));
  fillSection("failures", failureList(cases));
  fillSection("grids", gridList(cases));
  fillSection("cases", cases.length && caseList(cases));
  document.querySelector(".lanes")?.dispatchEvent(new Event("redraw"));
});
addEventListener("pointerout", hideTip);
await Promise.all(chunks.values());
document.body.ariaBusy = false;
