// An offline page's rows as CSV.

// As csv_text.py writes: what a spreadsheet would run gets an apostrophe, and numbers do not.
function csvCell(text) {
  const harmless = /^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$/.test(text) || text === "'='";
  if (!harmless && /^'*[=+\-@\t\r]/.test(text)) text = text === "='" ? "''='" : `'${text}`;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

async function asCsv(held, rows) {
  const { axes, layers, molecules } = held.about;
  const columns = await Promise.all(held.about.held.map(({ name }) => held.column(name)));
  const fields = columns.map(({ name, cells }) => ({ name, cell: (row) => cells[row] }));
  const added = axes.map(({ name, number }) => ({ name, cell: (row) => String(held.coordinates.get(number)[row]) }));
  if (layers.length > 1) added.push({ name: "layer", cell: (row) => layers[held.layerOf[row]].name });
  for (const field of added) {
    while (fields.some(({ name }) => name === field.name)) field.name = `map_${field.name}`;
  }
  fields.splice(molecules ? 2 : 1, 0, ...added);
  const lines = [fields.map(({ name }) => name), ...Array.from(rows, (row) => fields.map(({ cell }) => cell(row)))];
  return lines.map((cells) => `${cells.map(csvCell).join(",")}\n`).join("");
}
