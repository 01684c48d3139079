// What is written on the map: the names of regions when far out, and structures when close.

const MOST_SPOTS_FOR_STRUCTURES = 400;
const MOST_STRUCTURES = 40;
const STRUCTURE_TILE = [132, 96];
const CORE_SCALE = 0.52; // of a structure that names a region, beside one on a card
const LONGEST_NAME = 28;
const LEADER_LENGTHS = [10, 45, 95, 160]; // in pixels, from a spot to the edge of its structure
const DIRECTIONS = [[0, 1], [1, 0], [0, -1], [-1, 0], [1, 1], [-1, 1], [1, -1], [-1, -1]];

// Names often differ only at the end, so that is kept.
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most >> 1)}…${text.slice(-((most - 1) >> 1))}` : text);

// Find room for as many spots' structures as can be: as near as possible, over no spot or structure,
// and with no line behind another structure. Spots that come first have the first choice.
// Boxes are in pixels.
function placeStructures(spots, obstacles, viewport) {
  const [width, height] = STRUCTURE_TILE;
  const inside = [width / 2, height / 2, viewport.width - width / 2, viewport.height - height / 2];
  const taken = obstacles.map(({ x, y }) => viewport.toPixel(x, y));
  const placed = new Map();
  const fits = (start, middle) => {
    const padded = boxAt(middle, width + 10, height + 10);
    if (!holds(inside, ...middle) || taken.some(([x, y]) => holds(padded, x, y))) return false;
    const line = pointsBetween(start, middle);
    return ![...placed.values()].some((box) => overlap(box, padded) || line.some(([x, y]) => holds(box, x, y)));
  };
  for (const length of LEADER_LENGTHS) {
    for (const spot of spots) {
      if (placed.has(spot) || placed.size >= MOST_STRUCTURES) continue;
      const [x, y] = viewport.toPixel(spot.x, spot.y);
      const middles = DIRECTIONS.map(([across, up]) => [x + across * (length + width / 2), y + up * (length + height / 2)]);
      const middle = middles.find((one) => fits([x, y], one));
      if (!middle) continue;
      placed.set(spot, boxAt(middle, width, height));
      taken.push(...pointsBetween([x, y], middle));
    }
  }
  return [...placed].map(([spot, box]) => ({ spot, box }));
}

function pointsBetween([x0, y0], [x1, y1], count = 12) {
  return Array.from({ length: count }, (_, n) => [x0 + ((x1 - x0) * n) / count, y0 + ((y1 - y0) * n) / count]);
}

// Keep the heaviest names, and those of the others that neither touch nor repeat a near one.
function placeNames(labels, viewport) {
  const placed = [];
  for (const label of labels) {
    const text = shortened(label.text, LONGEST_NAME);
    const picture = label.drawing?.length && structure(label.drawing, { cropped: true });
    const frame = picture && picture.viewBox.baseVal;
    const [width, height] = frame ? [frame.width, frame.height].map((side) => Math.ceil(CORE_SCALE * side)) : [8 * text.length + 10, 20];
    const middle = viewport.toPixel(label.x, label.y);
    const [box, near, far] = [0, 50, 900].map((margin) => boxAt(middle, width + margin, height + margin));
    const clashes = (other) => overlap(other.box, other.text === text ? far : near);
    const fits = box[0] >= 0 && box[1] >= 0 && box[2] <= viewport.width && box[3] <= viewport.height;
    if (fits && !placed.some(clashes)) placed.push({ ...label, text, box, picture });
  }
  return placed;
}

// Return a structure on a card, as a shape for the plot. Its box is in pixels.
async function tileOf(picture, box, viewport, { caption, color = "#c5ccd6", opacity = 1 }) {
  const [width, height] = [box[2] - box[0], box[3] - box[1]];
  const tile = svg("svg", { width, height, "font-family": "sans-serif" });
  const card = { x: 0.75, y: 0.75, width: width - 1.5, height: height - 1.5, rx: 6 };
  picture.setAttribute("height", caption ? height - 15 : height);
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
    const structures = drawn ? await this.structureTiles(spots, viewport, coloring, signal) : [];
    signal.throwIfAborted();
    this.structures = structures;
    this.plot.draw("leaders", structures.map(({ spot, x, y }) => lineBetween([spot.x, spot.y], [x, y])));
    if (meta.can.labels && state.names && state.axes.length === 2 && !structures.length) return this.name(viewport, coloring, signal);
    this.plot.draw("tiles", structures);
    this.plot.draw("names", cage ? cage.names : []);
  }

  // Molecules are named by their series' cores, and other rows by class. Names are drawn as they come.
  async name(viewport, coloring, signal) {
    const { box, width, height } = viewport;
    const column = coloring.classes && !this.app.meta.molecules ? coloring.column.name : undefined;
    const show = async ({ labels = [] }) => {
      const placed = placeNames(labels, viewport);
      const cores = placed.filter(({ picture }) => picture);
      const tiles = await Promise.all(cores.map((core) => tileOf(core.picture, core.box, viewport, { opacity: 0.93 })));
      signal.throwIfAborted();
      this.plot.draw("tiles", tiles);
      this.plot.draw("names", placed.filter((label) => !cores.includes(label)));
    };
    await show(await this.app.ask("labels", { box, width, height, column }, signal, show));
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
      return { spot, ...(await tileOf(structure(drawing), box, viewport, { caption, color })) };
    });
    return (await Promise.all(tiles)).filter(Boolean);
  }

  // Return the spot whose structure is at a pixel.
  spotAt([across, up], viewport) {
    const covers = ({ x, y, width, height }) => holds(boxAt(viewport.toPixel(x, y), width, height), across, up);
    return this.structures.find(covers)?.spot;
  }
}
