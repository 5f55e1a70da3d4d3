// Light and dark, and the theme's colours for those who draw on a canvas.

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const colours = new Map();

function colourOf(variable, tone = "") {
  const key = `${variable}.${tone}`;
  if (!colours.has(key)) {
    const probe = document.body.appendChild(styled(h(`.${tone}`), { color: `var(--${variable})` }));
    colours.set(key, getComputedStyle(probe).color);
    probe.remove();
  }
  return colours.get(key);
}

/** Failures at full strength and the rest paler, as in the grids. */
function useTone(context, tone, isMatched) {
  const isLoud = tone === "bad" || tone === "flaky" || tone === "compiling";
  context.fillStyle = colourOf(isLoud ? "fill" : "strong", tone);
  context.globalAlpha = (isLoud ? 1 : tone === "left" ? 0.25 : 0.38) * (isMatched ? 1 : 0.2);
}

/** A CI service's frame may refuse storage. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function setUpTheme() {
  const chosen = document.documentElement.dataset;
  const kept = withStorage((storage) => storage.getItem("gputest-theme"));
  if (kept === "dark" || kept === "light") chosen.theme = kept;
  const other = () => {
    const isDark = chosen.theme ? chosen.theme === "dark" : prefersDark.matches;
    return isDark ? "light" : "dark";
  };
  function refresh() {
    byId("theme").textContent = other() === "dark" ? "Dark" : "Light";
    byId("theme").ariaLabel = `Switch to the ${other()} theme`;
    colours.clear();
    for (const canvas of document.querySelectorAll("canvas"))
      canvas.dispatchEvent(new Event("redraw"));
  }
  byId("theme").addEventListener("click", () => {
    chosen.theme = other();
    withStorage((storage) => storage.setItem("gputest-theme", chosen.theme));
    refresh();
  });
  prefersDark.addEventListener("change", refresh);
  refresh();
}
