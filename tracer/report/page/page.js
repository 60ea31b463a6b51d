// Puts the page together, and draws it again when its width or the colour scheme changes.

// Under `report --watch`. The reader's choices outlast the reload.
function keepCurrent(watch) {
  const [menus, folds] = ["select", "details"].map((tag) => () => [...document.querySelectorAll(tag)]);
  const { chosen = [], open = [] } = history.state ?? {};
  menus().forEach((menu, index) => {
    if (!chosen[index]) return;
    menu.selectedIndex = chosen[index];
    menu.dispatchEvent(new Event("change"));
  });
  folds().forEach((fold, index) => (fold.open = open[index] ?? fold.open));
  if (!watch) return;
  document.getElementById("subject").append(` · live, as of ${new Date(1000 * watch.written).toLocaleString()}`);
  setTimeout(() => {
    history.replaceState({ chosen: menus().map((menu) => menu.selectedIndex), open: folds().map((fold) => fold.open) }, "");
    location.reload();
  }, 1000 * Math.max(watch.seconds, 1));
}

function showReport({ version, runs, study, tables, watch }) {
  const subject = [...runs, ...(study?.traces ?? [])].map(({ name }) => name).join(", ");
  document.title = `${shorten(subject, 60)} – lazylora`;
  document.getElementById("subject").textContent = shorten(subject, 300);
  document.querySelector("footer").textContent = `Written by lazylora ${version}.`;
  const main = fill(document.querySelector("main"), {}, [...runSections(runs), ...routingSections(study, tables)]);

  let drawnWidth = 0;
  const drawToFit = () => {
    if (main.clientWidth !== drawnWidth) drawCharts();
    drawnWidth = main.clientWidth;
  };
  drawToFit();
  drawCharts(); // the first drawing may have brought a scroll bar
  keepCurrent(watch);
  addEventListener("resize", drawToFit);
  addEventListener("scroll", () => (document.getElementById("tooltip").hidden = true));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
}

showReport(JSON.parse(document.getElementById("data").textContent));
