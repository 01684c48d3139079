// What a source says is in view, in one form for the painters.
//
// A "batch" holds marks of one layer, in arrays: `x` and `y`, and perhaps `value`, `relation`, `row`
// and `count`. A mark is one row; or else `count` rows in a cell of a grid, whose size is `cell`.

const GOLDEN_RATIO = 0.6180339887;

// On a map of one axis, rows are spread upwards so that each can be reached.
const heightOnLine = (row) => (row * GOLDEN_RATIO) % 1;

function batchOfPoints(points, layer, nAxes) {
  return { ...points, layer, ...(nAxes === 1 && { y: Float64Array.from(points.row, heightOnLine) }) };
}

function batchOfGrid({ box, columns, rows, count, value, parts }, layer, nAxes) {
  const [left, bottom, right, top] = nAxes === 1 ? [box[0], 0, box[2], 1] : box;
  const cell = [(right - left) / columns, (top - bottom) / rows];
  const cells = parts?.cell ?? new Uint32Array(count.length).map((_, n) => n).filter((n) => count[n]);
  const along = (place) => new Float64Array(cells.length).map((_, n) => place(cells[n]));
  return {
    layer,
    cell,
    x: along((n) => left + ((n % columns) + 0.5) * cell[0]),
    y: along((n) => bottom + (Math.floor(n / columns) + 0.5) * cell[1]),
    count: parts?.count ?? along((n) => count[n]),
    value: parts?.value ?? (value && along((n) => value[n])),
    // Such a cell has only its most notable class, and so cannot be counted by class.
    summarized: !parts,
  };
}

// Sort the marks into tiers, which are drawn one over the other: grey rows behind, then the map's own
// rows, then all the overlays together, so that none of them covers another.
function tiersOf({ layers, backdrop }, coloring, hiddenLayers, nAxes) {
  const [behind, own, overlays] = [[], [], []];
  const standsOut = coloring.layers[0] || (layers.length === 1 && !coloring.column);
  if (backdrop && !hiddenLayers.includes(0)) behind.push(batchOfGrid(backdrop, 0, nAxes));
  layers.forEach(({ grid, points }, layer) => {
    if (hiddenLayers.includes(layer)) return;
    const tier = layer ? overlays : standsOut ? own : behind;
    if (points) tier.push(batchOfPoints(points, layer, nAxes));
    if (grid) (points ? behind : tier).push(batchOfGrid(grid, layer, nAxes));
  });
  return [
    { name: "All the map's rows", batches: behind.filter((batch) => batch.cell), faint: true },
    { name: "The map's rows", batches: behind.filter((batch) => !batch.cell), faint: true },
    { name: "Rows", batches: own },
    { name: "Overlaid rows", batches: overlays },
  ].filter(({ batches }) => batches.some((batch) => batch.x.length));
}

// Return how many rows have each paint.
function paintTotals(batches, coloring) {
  const totals = new Float64Array(PAINTS);
  for (const { layer, x, value, count } of batches) {
    for (let n = 0; n < x.length; n++) totals[coloring.paintOf(layer, value?.[n])] += count ? count[n] : 1;
  }
  return totals;
}
