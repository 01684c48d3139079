// Rows that would share a marker become one spot, so that none hides another. Zooming parts them.

const MOST_SPOTS = 5000;
const VIRIDIS = "440154 482878 3e4989 31688e 26828e 1f9e89 35b779 6ece58 b5de2b fde725".split(" ");
const [OTHER, MISSING, SHADES] = ["#6e6e6e", "#d4d4d4", 48];

// Group rows by layer and box. A box is about `finest` wide along each axis, or wider if there would
// be too many. On a grid, a node stands in the middle of its box.
function gatherSpots(rows, members, axes, finest) {
  for (let factor = 1; ; factor *= 1.4) {
    const sides = axes.map(({ spacing }, n) => {
      const parts = spacing / (finest[n] * factor);
      return spacing && parts > 0.7 ? spacing / Math.max(1, 2 * Math.floor((parts - 1) / 2) + 1) : finest[n] * factor;
    });
    const origins = axes.map(({ range, spacing }, n) => {
      const near = members.length ? axes[n].values[members[0]] : 0;
      return range[0] + (spacing ?? 0) / 2 + sides[n] * (Math.round((near - range[0]) / sides[n]) - 500);
    });
    const boxes = new Map();
    for (const row of members) {
      let box = rows.layerOf[row];
      for (let n = 0; n < axes.length; n++) box = box * 4096 + Math.floor((axes[n].values[row] - origins[n]) / sides[n]);
      const found = boxes.get(box);
      if (found) found.push(row);
      else if (boxes.set(box, [row]).size > MOST_SPOTS) break;
    }
    if (boxes.size > MOST_SPOTS) continue;
    const centre = (inside) => axes.map(({ values }) => inside.reduce((sum, row) => sum + values[row], 0) / inside.length);
    const steps = axes.reduce((sums) => sums.flatMap((sum) => [-1, 0, 1].map((step) => sum * 4096 + step)), [0]);
    const kept = new Map();
    for (const [box, inside] of boxes) {
      // Rows that only the edge of a box has parted would still hide each other.
      const at = centre(inside);
      const close = (spot) => spot?.at.every((value, n) => Math.abs(value - at[n]) < 0.45 * sides[n]);
      const partner = kept.get(box + steps.find((step) => close(kept.get(box + step))));
      if (partner) partner.at = centre((partner.rows = partner.rows.concat(inside)));
      else kept.set(box, { rows: inside, layer: rows.layerOf[inside[0]], at });
    }
    const spots = [...kept.values()];
    return { spots, coarseness: sides[0] / finest[0] };
  }
}

// A column as colours. Places on a log scale are the logarithms of the values.
class Colours {
  constructor(column, log, averaged) {
    // Classes such as 0 and 1 may be averaged, which shows where a rare one is rich.
    this.countable = Boolean(column.classes?.every((word) => /^-?\d+$/.test(word)));
    const classes = this.countable && averaged ? undefined : column.classes;
    const values = classes === column.classes ? column.values : column.values.map((code) => +column.classes[code]);
    Object.assign(this, { column, classes, values, log: log && !classes });
    this.places = this.log ? values.map((value) => (value > 0 ? Math.log10(value) : NaN)) : values;
  }

  // Count the rows that have a value, and find each class's rows or the mean place.
  // `above` and `below` count the values that are only bounds, by the side that the truth lies on.
  tally(members) {
    const shares = this.classes && new Array(this.classes.length + 1).fill(0);
    let [known, sum, above, below] = [0, 0, 0, 0];
    for (const row of members) {
      const place = this.places[row];
      if (Number.isNaN(place)) continue;
      known += 1;
      if (shares) shares[place] += 1;
      else sum += place;
      if (this.column.relations?.[row] > 0) above += 1;
      if (this.column.relations?.[row] < 0) below += 1;
    }
    return { known, shares, mean: sum / known, above, below };
  }

  // Take the limits given, or else such that a few outlying spots do not set the scale.
  fit(means, limits) {
    const sorted = Float64Array.from(means).sort();
    const tail = sorted.length > 200 ? Math.floor(0.01 * sorted.length) : 0;
    const own = sorted[tail] < sorted.at(-1 - tail) ? [sorted[tail], sorted.at(-1 - tail)] : [sorted[0] ?? 0, sorted.at(-1) ?? 1];
    const given = limits.map((end) => (this.log ? Math.log10(end) : end));
    const [low, high] = given.map((end, n) => (Number.isFinite(end) ? end : own[n]));
    this.span = low < high ? [low, high] : Number.isFinite(given[1]) ? [high - 1, high] : [low, low + 1];
  }

  inUnits(place) {
    return this.log ? 10 ** place : place;
  }

  of(place, palette) {
    if (Number.isNaN(place)) return MISSING;
    if (this.classes) return place < this.classes.length ? palette[place] : OTHER;
    const [low, high] = this.span;
    const shade = Math.round(SHADES * Math.min(1, Math.max(0, (place - low) / (high - low))));
    const along = (shade / SHADES) * (VIRIDIS.length - 1);
    const below = Math.min(VIRIDIS.length - 2, Math.floor(along));
    const channel = (stop, n) => parseInt(VIRIDIS[stop].slice(2 * n, 2 * n + 2), 16);
    const mixed = [0, 1, 2].map((n) => channel(below, n) + (along - below) * (channel(below + 1, n) - channel(below, n)));
    return `rgb(${mixed.map(Math.round)})`;
  }

  describe(members) {
    const { known, shares, mean, above, below } = this.tally(members);
    const name = this.column.name;
    if (!known) return `${name}: missing`;
    const gaps = known < members.length ? ` (${counted(members.length - known)} missing)` : "";
    if (!shares) {
      const hedge = above && below ? "about " : above ? "at least " : below ? "at most " : "";
      const bounds = hedge && ` (${counted(above + below)} censored${above && below ? ", on both sides" : ""})`;
      return `${name}: ${this.log ? "geometric mean" : "mean"} ${hedge}${rounded(this.inUnits(mean))}${bounds}${gaps}`;
    }
    const parts = shares.map((count, n) => [count, this.classes[n] ?? "other"]).filter(([count]) => count);
    const said = parts.sort((a, b) => b[0] - a[0]).slice(0, 5);
    return said.map(([count, word]) => `${name} = ${word}: ${counted(count)} (${Number(((100 * count) / known).toFixed(1))}%)`).join("\n") + gaps;
  }
}

// A mean that is only a bound is a triangle that points towards the truth, or a diamond if both ways.
// Return how many corners it has, and the share of a turn at which the first lies.
function boundShape({ above, below }) {
  if (above && below) return { corners: 4, turn: 0 };
  return above || below ? { corners: 3, turn: above ? 0 : 0.5 } : null;
}

// Area is in proportion to the rows where that fits between two diameters, and else to a power of them.
function diameters(least, most, largest) {
  const power = Math.min(0.5, Math.log(Math.max(1, most / least)) / Math.log(Math.max(2, largest)));
  return (count) => least * count ** power;
}
