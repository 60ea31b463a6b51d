// Puts the page together, and draws it again when its width or the colour scheme changes.

function showReport({ version, runs, study, tables }) {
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
  addEventListener("resize", drawToFit);
  addEventListener("scroll", () => (document.getElementById("tooltip").hidden = true));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
}

showReport(JSON.parse(document.getElementById("data").textContent));
