// The chosen rows: which are in a region, their cards, and the files that save them.

const CARDS_AT_A_TIME = 40;

// The even-odd rule and the edges themselves, with the arithmetic of regions.py.
function encloses(polygon, x, y) {
  let odd = false;
  for (let n = 0; n < polygon.length; n++) {
    const [from, to] = [polygon[n], polygon[(n + 1) % polygon.length]];
    if (y < Math.min(from[1], to[1]) || y > Math.max(from[1], to[1])) continue;
    const crossing = from[0] + ((y - from[1]) * (to[0] - from[0])) / (to[1] - from[1]);
    if (from[1] === to[1] ? (x - from[0]) * (x - to[0]) <= 0 : x === crossing) return true;
    if (from[1] <= y !== to[1] <= y && x < crossing) odd = !odd;
  }
  return odd;
}

function card(rows, row, colours) {
  const node = element("div", "", "card");
  const layer = rows.layerOf[row];
  const heading = element("div", rows.column("id").cells[row], "id");
  if (colours?.column.layers[layer]) {
    heading.prepend(element("span", "", "swatch"));
    heading.firstChild.style.background = colours.of(colours.places[row], rows.palette);
  }
  node.append(heading);
  const [smiles, drawing] = [rows.column("smiles")?.cells[row], rows.drawing(row)];
  if (drawing?.length) node.append(structure(drawing));
  else if (smiles) node.append(element("div", smiles));
  if (rows.layers.length > 1) node.append(element("div", `in ${rows.layers[layer].name}`));
  for (const name of new Set([...(colours ? [colours.column.name] : []), ...rows.hover])) {
    const { values, classes, shown, cells: written } = rows.column(name);
    const cells = shown ?? written;
    const long = !classes && cells[row].length > 8 && +cells[row] === values[row] && !Number.isInteger(values[row]);
    if (cells[row] !== "") node.append(element("div", `${name}: ${long ? rounded(values[row]) : cells[row]}`));
  }
  node.title = [...node.querySelectorAll("div")].map((line) => line.textContent).concat(smiles ?? []).join("\n");
  return node;
}

// As csv_text.py writes: what a spreadsheet would run gets an apostrophe, and numbers do not.
function csvCell(text) {
  const harmless = /^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$/.test(text) || text === "'='";
  if (!harmless && /^'*[=+\-@\t\r]/.test(text)) text = text === "='" ? "''='" : `'${text}`;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

async function asCsv(rows, members) {
  const stored = await Promise.all(rows.columns.map(({ name }) => rows.load(name)));
  const fields = stored.map(({ name, cells }) => [name, (row) => cells[row]]);
  const extra = rows.axes.map(({ name, values }) => [name, (row) => String(values[row])]);
  if (rows.layers.length > 1) extra.push(["layer", (row) => rows.layers[rows.layerOf[row]].name]);
  for (const field of extra) while (rows.column(field[0])) field[0] = `map_${field[0]}`;
  fields.splice(rows.column("smiles") ? 2 : 1, 0, ...extra);
  const lines = [fields.map(([name]) => name), ...members.map((row) => fields.map(([, cell]) => cell(row)))];
  return lines.map((cells) => `${cells.map(csvCell).join(",")}\n`).join("");
}

function asRegion(rows, shown, region) {
  const interval = (polygon) => [Math.min, Math.max].map((end) => [end(...polygon.map(([x]) => x))]);
  const polygons = shown.length === 1 ? region.map(interval) : region;
  const axes = shown.map((n) => rows.axes[n].number);
  return JSON.stringify({ format: "salsa-dr region", version: 1, map_id: rows.mapId, axes, polygons });
}

function download(name, text, type) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  Object.assign(element("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

// Ids that match exactly, whole or as a list; or failing that, those that contain the text.
function findRows(rows, text) {
  const ids = (rows.lowerIds ??= rows.column("id").cells.map((id) => id.toLowerCase()));
  const whole = text.trim().toLowerCase();
  const words = new Set(whole.split(/[\s,;]+/));
  for (const test of [(id) => id === whole, (id) => words.has(id), (id) => id.includes(whole)]) {
    const found = rows.where((row) => ids[row] && test(ids[row]));
    if (found.length) return found;
  }
  return [];
}
