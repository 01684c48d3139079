// What is written on the map: the names of regions when far out, and structures when close.

const MOST_SPOTS_FOR_STRUCTURES = 400;
const MOST_STRUCTURES = 40;
const STRUCTURE_TILE = [132, 96];
const NAME_TILE = [96, 61];
const LONGEST_NAME = 28;
const LEADER_LENGTHS = [10, 45, 95, 160]; // in pixels, from a spot to the edge of its structure
const DIRECTIONS = [[0, 1], [1, 0], [0, -1], [-1, 0], [1, 1], [-1, 1], [1, -1], [-1, -1]];

// Names often differ only at the end, so that is kept.
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most >> 1)}…${text.slice(-((most - 1) >> 1))}` : text);

// Find room for as many spots' structures as can be: as near as possible, and over no spot or structure.
// Spots that come first in the list have the first choice. Boxes are in pixels.
function placeStructures(spots, obstacles, viewport) {
  const [width, height] = STRUCTURE_TILE;
  const inside = [width / 2, height / 2, viewport.width - width / 2, viewport.height - height / 2];
  const pixels = obstacles.map(({ x, y }) => viewport.toPixel(x, y));
  const placed = new Map();
  const isFree = (middle) => {
    const padded = boxAt(middle, width + 10, height + 10);
    if (!holds(inside, ...middle) || [...placed.values()].some((box) => overlap(box, padded))) return false;
    return !pixels.some(([x, y]) => holds(padded, x, y));
  };
  for (const length of LEADER_LENGTHS) {
    for (const spot of spots) {
      if (placed.has(spot) || placed.size >= MOST_STRUCTURES) continue;
      const [x, y] = viewport.toPixel(spot.x, spot.y);
      const middles = DIRECTIONS.map(([across, up]) => [x + across * (length + width / 2), y + up * (length + height / 2)]);
      const middle = middles.find(isFree);
      if (middle) placed.set(spot, boxAt(middle, width, height));
    }
  }
  return [...placed].map(([spot, box]) => ({ spot, box }));
}

// Keep the heaviest names, and those of the others that neither touch nor repeat a near one.
function placeNames(labels, viewport) {
  const placed = [];
  for (const label of labels) {
    const text = shortened(label.text, LONGEST_NAME);
    const [width, height] = label.drawing?.length ? NAME_TILE : [8 * text.length + 10, 20];
    const middle = viewport.toPixel(label.x, label.y);
    const [box, near, far] = [0, 90, 500].map((margin) => boxAt(middle, width + margin, height + margin));
    const clashes = (other) => overlap(other.box, other.text === text ? far : near);
    const fits = box[0] >= 0 && box[1] >= 0 && box[2] <= viewport.width && box[3] <= viewport.height;
    if (fits && !placed.some(clashes)) placed.push({ ...label, text, box });
  }
  return placed;
}

// Return a structure on a card, as a shape for the plot. Its box is in pixels.
async function tileOf(drawing, box, viewport, { caption, color = "#c5ccd6", opacity = 1 }) {
  const [width, height] = [box[2] - box[0], box[3] - box[1]];
  const tile = svg("svg", { width, height, "font-family": "sans-serif" });
  const card = { x: 0.75, y: 0.75, width: width - 1.5, height: height - 1.5, rx: 6 };
  const picture = structure(drawing);
  picture.setAttribute("height", caption ? height - 12 : height);
  tile.append(svg("rect", { ...card, fill: "#fff", "fill-opacity": opacity, stroke: color, "stroke-width": caption ? 1.5 : 0.75 }), picture);
  if (caption) tile.append(svg("text", { x: width / 2, y: height - 5, "text-anchor": "middle", "font-size": 10, fill: "#4a5565" }, caption));
  const [x, y] = viewport.toMap(...middleOf(box));
  const image = await imageOf(tile);
  return { x, y, width, height, image, url: image.src };
}

class Callouts {
  constructor(app, plot) {
    this.app = app;
    this.plot = plot;
    this.structures = [];
  }

  // Names and structures take a moment to come, so the old ones go when the picture changes in kind.
  clear() {
    this.structures = [];
    for (const kind of ["tiles", "leaders", "names"]) this.plot.draw(kind, []);
  }

  async draw({ tiers, viewport, coloring, cage }, signal) {
    const { meta, state } = this.app;
    const spots = tiers.flatMap((tier) => tier.spots ?? []);
    const close = tiers.every((tier) => tier.spots || tier.faint) && spots.length <= MOST_SPOTS_FOR_STRUCTURES;
    const drawn = meta.molecules && state.structures && close && !cage;
    const named = meta.can.labels && state.names && state.axes.length === 2 && !drawn;
    const structures = drawn ? await this.structureTiles(spots, viewport, coloring, signal) : [];
    const labels = named ? await this.labels(viewport, coloring, signal) : [];
    const cores = labels.filter(({ drawing }) => drawing?.length);
    const coreTiles = await Promise.all(cores.map(({ drawing, box }) => tileOf(drawing, box, viewport, { opacity: 0.85 })));
    signal.throwIfAborted();
    this.structures = structures;
    this.plot.draw("tiles", [...structures, ...coreTiles]);
    this.plot.draw("leaders", structures.map(({ spot, x, y }) => lineBetween([spot.x, spot.y], [x, y])));
    this.plot.draw("names", cage?.names ?? labels.filter((label) => !cores.includes(label)));
  }

  async labels(viewport, coloring, signal) {
    const { box, width, height } = viewport;
    const byClass = coloring.classes && !coloring.classes.every(isWholeNumber);
    const column = byClass ? coloring.column.name : undefined;
    const { labels } = await this.app.ask("labels", { box, width, height, column }, signal);
    return placeNames(labels, viewport);
  }

  async structureTiles(spots, viewport, coloring, signal) {
    const middle = middleOf(viewport.box);
    const rank = (spot) => (spot.rows.includes(this.app.state.card) ? -1 : Math.hypot(spot.x - middle[0], spot.y - middle[1]));
    const wanted = spots.filter((spot) => spot.rows.length).sort((a, b) => rank(a) - rank(b));
    const placed = placeStructures(wanted, spots, viewport);
    if (!placed.length) return [];
    const columns = coloring.column ? [coloring.column.name] : [];
    const { rows } = await this.app.ask("rows", { rows: placed.map(({ spot }) => spot.rows[0]), columns, drawings: true }, signal);
    const tiles = placed.map(async ({ spot, box }, n) => {
      const { id, drawing, cells } = rows[n];
      if (!drawing?.length) return null;
      const caption = shortened(id, 18) + (spot.count > 1 ? ` +${counted(spot.count - 1)}` : "");
      const color = coloring.column && coloring.colorOfCell(cells[columns[0]]);
      return { spot, ...(await tileOf(drawing, box, viewport, { caption, color })) };
    });
    return (await Promise.all(tiles)).filter(Boolean);
  }

  // Return the spot whose structure is at a pixel.
  spotAt([across, up], viewport) {
    const covers = ({ x, y, width, height }) => holds(boxAt(viewport.toPixel(x, y), width, height), across, up);
    return this.structures.find(covers)?.spot;
  }
}
