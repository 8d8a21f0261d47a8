// Sorts a table by the column whose heading is pressed.

function sortKey(cell) {
  const figure = cell.querySelector("data");
  return figure ? Number(figure.value) : cell.textContent.trim();
}

function sortTable(heading) {
  const table = heading.closest("table");
  const isFigure = heading.classList.contains("number");
  const descends = heading.ariaSort ? heading.ariaSort === "ascending" : isFigure;
  for (const each of table.tHead.rows[0].cells) each.ariaSort = null;
  heading.ariaSort = descends ? "descending" : "ascending";
  const rows = [...table.tBodies[0].rows].map((row) => [sortKey(row.cells[heading.cellIndex]), row]);
  const compare = (a, b) => (typeof a === "number" ? a - b : a.localeCompare(b, "en", { numeric: true }));
  // What is not known stays last.
  rows.sort(([a], [b]) => (a === "" || b === "" ? (a === "") - (b === "") : descends ? compare(b, a) : compare(a, b)));
  table.tBodies[0].append(...rows.map(([, row]) => row));
}

for (const button of document.querySelectorAll("th > button")) button.onclick = () => sortTable(button.parentElement);
