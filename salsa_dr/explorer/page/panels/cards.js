// A row as a card: brief for lists and for hovering, or whole with its neighbours.

const MOST_DIFFERENCES = 4;

// Long fractions are rounded; whole numbers and text are left as they are.
const shownCell = (text) => (text.length > 8 && /^-?\d*\.\d+(e[-+]?\d+)?$/i.test(text) ? rounded(+text) : text);
const signed = (number) => (number > 0 ? "+" : "") + rounded(number).replace("-", "−");

function depiction({ drawing, smiles, changed }) {
  if (drawing?.length) return structure(drawing, { changed });
  return smiles && element("div.undrawn", smiles);
}

function colorSwatch({ coloring }, { cells }) {
  const color = coloring.column && coloring.colorOfCell(cells?.[coloring.column.name]);
  return color && swatch(color);
}

// `lines` go under the structure. By default they are the row's brief columns.
function briefCard(app, record, lines, badge) {
  const { layers } = app.meta;
  lines ??= [
    ...(layers.length > 1 ? [`in ${layers[record.layer].name}`] : []),
    ...app.briefColumns.filter((name) => record.cells[name]).map((name) => `${name}: ${shownCell(record.cells[name])}`),
  ];
  return element(
    "button.card",
    { title: [record.id, ...lines].join("\n"), onclick: () => app.change({ card: record.row }) },
    element("div.heading", colorSwatch(app, record), element("span.id", record.id), badge && element("span.badge", badge)),
    depiction(record),
    lines.map((line) => element("div.line", line)),
  );
}

function enlargeable(record, title) {
  if (!record.drawing?.length) return depiction(record);
  const enlarge = () => {
    fill(byId("large-structure"), element("h2", title), structure(record.drawing), element("code", record.smiles));
    byId("large").showModal();
  };
  return element("button.portrait", { onclick: enlarge, title: "Enlarge", label: "Enlarge the structure" }, structure(record.drawing));
}

function wholeCard(app, card) {
  const { layers, molecules, can } = app.meta;
  const cells = Object.entries(card.cells).filter(([name, text]) => text && !["id", "smiles"].includes(name));
  if (layers.length > 1) cells.unshift(["layer", layers[card.layer].name]);
  const link = card.link && element("a", { href: card.link.url, target: "_blank", rel: "noopener noreferrer" }, `${card.link.text} ↗`);
  return [
    element("h2", colorSwatch(app, card), element("span.id", card.id), link),
    enlargeable(card, card.id),
    card.smiles && element("code", card.smiles),
    element("dl.values", cells.map(([name, text]) => element("div", element("dt", name), element("dd", shownCell(text))))),
    molecules && !can.neighbors && app.meta.offline && element("p.note", "For its nearest neighbours, open the map with salsa-dr explore."),
  ];
}

// The nearest rows in the data. Structures are aligned to the card's, with the atoms that differ marked.
function neighborCards(app, { neighbors = [], measure, note }, title) {
  const preferred = (name) => (app.briefColumns.includes(name) ? 0 : 1);
  const card = (neighbor) => {
    const { cells = {}, differences = {} } = neighbor;
    const changed = Object.keys(differences).filter((name) => differences[name]);
    const names = [...new Set([...app.briefColumns.filter((name) => cells[name]), ...changed])];
    names.sort((a, b) => preferred(a) - preferred(b));
    const line = (name) => `${name}: ${shownCell(cells[name] ?? "")}${differences[name] ? ` (${signed(differences[name])})` : ""}`;
    const badge = measure === "similarity" ? neighbor.value.toFixed(2) : rounded(neighbor.value);
    return briefCard(app, neighbor, names.slice(0, MOST_DIFFERENCES).map(line), badge);
  };
  const heading = neighbors.length > 0 && element("h3", `${title}, by ${measure}`);
  return [heading, note && element("p.note", note), element("div.cards.neighbors", neighbors.map(card))];
}
