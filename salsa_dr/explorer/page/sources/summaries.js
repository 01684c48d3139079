// What an offline page says of a column, and of the classes in a part of the map.

const HISTOGRAM_BINS = 40;
const NAMED_SQUARE = 128; // in pixels, at least
const FEWEST_NAMED = 5;

// Return the ends of a colour scale, such that a few outliers do not set them. Null if no number.
function usualRange(values) {
  const sorted = values.filter(Number.isFinite).sort();
  if (!sorted.length) return null;
  const tail = sorted.length > 200 ? Math.floor(0.01 * sorted.length) : 0;
  const ends = [[sorted[tail], sorted.at(-1 - tail)], [sorted[0], sorted.at(-1)], [sorted[0], sorted[0] + 1]];
  return ends.find(([low, high]) => low < high) ?? ends[1];
}

// Count some rows in each class or bin of a column. The end bins take what lies beyond them.
function countValues({ classes, values, relations }, rows, [low, high]) {
  const counts = new Array(classes ? classes.length + 1 : HISTOGRAM_BINS).fill(0);
  const binOf = (value) => clamp(Math.floor((HISTOGRAM_BINS * (value - low)) / (high - low)), 0, HISTOGRAM_BINS - 1);
  let [missing, total, above, below] = [0, 0, 0, 0];
  for (const row of rows) {
    const value = values[row];
    if (Number.isNaN(value)) {
      missing += 1;
      continue;
    }
    counts[classes ? value : binOf(value)] += 1;
    total += value;
    above += relations?.[row] > 0;
    below += relations?.[row] < 0;
  }
  return { counts, missing, mean: total / (rows.length - missing), above, below };
}

function histogramOf(column, everyRow, chosenRows) {
  const [low, high] = (column.classes ? null : usualRange(column.values)) ?? [0, 1];
  const [all, chosen] = [everyRow, chosenRows].map((rows) => countValues(column, rows, [low, high]));
  const edges = Array.from({ length: HISTOGRAM_BINS + 1 }, (_, n) => low + (n * (high - low)) / HISTOGRAM_BINS);
  return {
    ...(column.classes ? { classes: column.classes } : { edges }),
    all: all.counts,
    chosen: chosen.counts,
    missing: { all: all.missing, chosen: chosen.missing },
    mean: chosen.mean,
    above: chosen.above,
    below: chosen.below,
  };
}

// Name each square of a fixed lattice after its commonest class, at the middle of that class's rows.
function commonestClasses({ classes, values }, rows, xs, ys, unitsPerPixel) {
  const side = 2 ** Math.ceil(Math.log2(NAMED_SQUARE * unitsPerPixel));
  const squares = new Map();
  for (const row of rows.filter((row) => values[row] < classes.length)) {
    const square = `${Math.floor(xs[row] / side)} ${Math.floor(ys[row] / side)}`;
    if (!squares.has(square)) squares.set(square, classes.map(() => []));
    squares.get(square)[values[row]].push(row);
  }
  const labels = [...squares.values()].map((members) => {
    const commonest = members.reduce((most, one) => (one.length > most.length ? one : most));
    const [x, y] = [xs, ys].map((along) => sum(commonest.map((row) => along[row])) / commonest.length);
    return { x, y, text: classes[members.indexOf(commonest)], weight: commonest.length };
  });
  return labels.filter(({ weight }) => weight >= FEWEST_NAMED).sort((a, b) => b.weight - a.weight);
}
