// Rows that would share a marker become one spot, so that none hides another. Zooming parts them.

const MOST_SPOTS = 5000; // more are painted as an image
const SPOT_SIDE = 4; // of the square whose rows are one spot, in pixels
const WIDEST_STACK = 30; // the same, about a node of a grid
const WHOLE_TURN = { from: 0, to: 2 * Math.PI };
const LEAST_SLICE = 0.07; // of a turn, so that one rare row can be seen among a thousand

class Spot {
  constructor() {
    this.count = this.x = this.y = this.total = this.above = this.below = 0;
    this.shares = new Map(); // the rows of each paint
    this.rows = []; // their numbers, where the marks are rows
    this.cells = []; // or else the corners of the grid's cells
  }

  add(batch, n, coloring) {
    const count = batch.count ? batch.count[n] : 1;
    const paint = coloring.paintOf(batch.layer, batch.value?.[n]);
    this.count += count;
    this.x += ((batch.x[n] - this.x) * count) / this.count;
    this.y += ((batch.y[n] - this.y) * count) / this.count;
    this.shares.set(paint, (this.shares.get(paint) ?? 0) + count);
    if (paint === NUMBER_PAINT) {
      this.total += count * batch.value[n];
      this.above += batch.relation?.[n] > 0;
      this.below += batch.relation?.[n] < 0;
    }
    if (batch.row) this.rows.push(batch.row[n]);
    else this.cells.push([batch.x[n], batch.y[n]]);
    if (batch.cell) this.cell = batch.cell;
    this.overlaid ||= batch.layer > 0 && paint < FIRST_LAYER_PAINT; // and coloured like the map's own
    this.summarized ||= batch.summarized;
  }

  get mean() {
    return this.total / this.shares.get(NUMBER_PAINT);
  }

  // The box of the map that holds the rows of a spot that was made of cells.
  get box() {
    const [left, bottom, right, top] = boxAround(this.cells);
    const [x, y] = this.cell.map((side) => side / 2);
    return [left - x, bottom - y, right + x, top + y];
  }
}

// Whether nearly all rows are on the nodes of a grid, as a GTM's of fingerprints are.
function isStacked(batches, axes) {
  if (!axes.every((axis) => axis.spacing)) return false;
  let [near, all] = [0, 0];
  for (const batch of batches) {
    const places = [batch.x, batch.y];
    for (let n = 0; n < batch.x.length; n++) {
      const offNode = ({ range, spacing }, axis) => Math.abs((((places[axis][n] - range[0]) / spacing + 0.5) % 1) - 0.5) > 1 / 6;
      const count = batch.count ? batch.count[n] : 1;
      all += count;
      if (!axes.some(offNode)) near += count;
    }
  }
  return near > 0.75 * all;
}

// Return the first edge and the side of the squares along an axis. They do not move as one pans, and
// a node stands in the middle of its square. Where rows are stacked, a stray joins its node.
function squaresAlong(axis, start, step, stacked) {
  let side = SPOT_SIDE * step;
  if (axis?.spacing > side) {
    const parts = axis.spacing / ((stacked ? WIDEST_STACK : SPOT_SIDE) * step);
    side = axis.spacing / Math.max(1, 2 * Math.floor((parts - 1) / 2) + 1);
  }
  const origin = (axis?.range[0] ?? 0) - side / 2;
  return [origin + side * Math.floor((start - origin) / side), side];
}

// Return the spots in view, or null if there are too many.
function gatherSpots(batches, viewport, axes, stacked, coloring) {
  const { box } = viewport;
  const [left, width] = squaresAlong(axes[0], box[0], viewport.xStep, stacked);
  const [bottom, height] = squaresAlong(axes[1], box[1], viewport.yStep, stacked);
  const spots = new Map();
  for (const batch of batches) {
    const { x, y } = batch;
    for (let n = 0; n < x.length; n++) {
      if (!holds(box, x[n], y[n])) continue;
      const square = Math.floor((x[n] - left) / width) * 8192 + Math.floor((y[n] - bottom) / height);
      if (!spots.has(square) && spots.set(square, new Spot()).size > MOST_SPOTS) return null;
      spots.get(square).add(batch, n, coloring);
    }
  }
  return [...spots.values()];
}

// Return a spot's diameter as a function of its rows. Area is in proportion to them where that fits
// between two diameters, and else to a power of them.
function diameters(spots, viewport, nodeWidth) {
  const largest = Math.max(1, ...spots.map((spot) => spot.count));
  const roomy = clamp((0.33 * Math.max(viewport.width, viewport.height)) / Math.sqrt(spots.length), 3.5, 9);
  const most = Math.min(40, nodeWidth ? 1.1 * nodeWidth : 2.4 * roomy);
  const least = Math.min(roomy, most / Math.min(3.5, largest ** 0.3));
  const power = Math.min(0.5, Math.log(most / least) / Math.log(Math.max(2, largest)));
  return { largest, of: (count) => least * count ** power };
}

// Return the slices and the markers that draw a tier's spots, in the order to draw them in.
function shapesOfSpots({ spots, batches, faint, sizes }, coloring) {
  const totals = paintTotals(batches, coloring);
  const rarity = (spot) => Math.min(...[...spot.shares.keys()].map((paint) => (paint === MISSING_PAINT ? Number.MAX_VALUE : totals[paint])));
  const order = spots.map((spot) => ({ spot, rarity: rarity(spot) }));
  order.sort((a, b) => b.rarity - a.rarity || b.spot.count - a.spot.count);
  const [slices, bounds] = [[], []];
  for (const { spot } of order) {
    const { x, y } = spot;
    const radius = sizes.of(spot.count) / 2;
    const colorOf = (paint) => (faint ? BACKDROP_COLOR : coloring.colorOf(paint, spot.mean));
    const paints = [...spot.shares.keys()].sort((a, b) => a - b);
    // Overlays without the column are a ring, around the other rows if there are any.
    const inDisc = paints.filter((paint) => paint <= FIRST_LAYER_PAINT);
    const inRing = paints.filter((paint) => paint > FIRST_LAYER_PAINT);
    const ring = inDisc.length ? { inner: radius + 1.2, outer: radius + 3.2 } : { inner: hollowOf(radius), outer: radius };
    slices.push(...slicesOf(spot, inRing, (paint) => ({ ...ring, color: colorOf(paint) })));
    if (spot.overlaid && coloring.layers[0]) slices.push({ x, y, ...WHOLE_TURN, inner: radius, outer: radius + 1.2, color: "#000" });
    if (spot.above || spot.below) {
      // A mean that is only a bound points towards the truth, or is a diamond if both ways.
      const marker = spot.above && spot.below ? "diamond" : spot.above ? "triangle" : "inverted_triangle";
      bounds.push({ x, y, marker, size: 2.4 * radius, color: colorOf(NUMBER_PAINT) });
    } else {
      const look = (paint) => ({ inner: paint === MISSING_PAINT ? hollowOf(radius) : 0, outer: radius, color: colorOf(paint) });
      slices.push(...slicesOf(spot, inDisc, look));
    }
  }
  return { slices, bounds };
}

const hollowOf = (radius) => Math.max(0.6 * radius, radius - 2.5);

// Share a turn among some of a spot's paints. `look` gives a paint's radii and colour.
function slicesOf({ x, y, shares }, paints, look) {
  if (paints.length === 1) return [{ x, y, ...WHOLE_TURN, ...look(paints[0]) }];
  const rows = sum(paints.map((paint) => shares.get(paint)));
  const turns = paints.map((paint) => Math.max(LEAST_SLICE, shares.get(paint) / rows));
  const angleAfter = (count) => Math.PI / 2 + (2 * Math.PI * sum(turns.slice(0, count))) / sum(turns);
  return paints.map((paint, n) => ({ x, y, from: angleAfter(n), to: angleAfter(n + 1), ...look(paint) }));
}
