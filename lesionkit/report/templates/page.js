const collator = new Intl.Collator(undefined, { numeric: true });

function sortBy(header) {
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of header.parentNode.children) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const body = header.closest("table").tBodies[0];
  const keyed = [...body.rows].map((row) => {
    const cell = row.cells[header.cellIndex];
    return { row, key: cell.dataset.value ?? cell.textContent.trim(), numeric: "value" in cell.dataset };
  });
  // Missing values go last in both directions.
  keyed.sort((a, b) => (a.key === "") - (b.key === "") || sign * (a.numeric ? a.key - b.key : collator.compare(a.key, b.key)));
  for (const { row } of keyed) body.append(row);
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("th button")) sortBy(target.closest("th"));
  const figure = target.closest("figure svg")?.parentNode;
  if (figure?.classList.toggle("large")) figure.scrollIntoView();
});

const outlines = document.getElementById("outlines");
outlines?.addEventListener("change", () => document.body.classList.toggle("plain", !outlines.checked));

document.getElementById("all-rows")?.addEventListener("change", () => document.getElementById("photos").classList.toggle("all"));
