// Rows as colours.
//
// Each row has a "paint", a small number that says how it is drawn: its class's number, or one of
// those below.

const MISSING_CLASS = -1; // in a filter's list of hidden classes
const [NUMBER_PAINT, MISSING_PAINT, FIRST_LAYER_PAINT, PAINTS] = [30, 31, 32, 40];
const [OTHER_COLOR, MISSING_COLOR, BACKDROP_COLOR, ACCENT_COLOR] = ["#5c5c5c", "#8d8d8d", "#c3d0e0", "#d1005d"];

const channelsOf = (color) => [1, 3, 5].map((at) => parseInt(color.slice(at, at + 2), 16));

// 256 colours that run through some stops.
class Ramp {
  constructor(stops) {
    this.stops = stops.split(" ");
    const channels = this.stops.map(channelsOf);
    this.shades = Array.from({ length: 256 }, (_, shade) => {
      const along = (shade / 255) * (channels.length - 1);
      const below = Math.min(channels.length - 2, Math.floor(along));
      return channels[below].map((low, n) => Math.round(low + (along - below) * (channels[below + 1][n] - low)));
    });
  }

  at(share) {
    return this.shades[Math.round(255 * clamp(share || 0, 0, 1))];
  }
}

const VIRIDIS = new Ramp("#440154 #482878 #3e4989 #31688e #26828e #1f9e89 #35b779 #6ece58 #b5de2b #fde725");
const DENSITY_RAMP = new Ramp("#bfe5d6 #7fcdc4 #41b0c4 #1f8bbd #2260a8 #253a94 #101f5c");
const BACKDROP_RAMP = new Ramp("#e2e9f2 #c3d0e0 #9fb2ca");

// The user's choice of colour, `{column, log, numbers, limits}`, with what the source says of the column.
class Coloring {
  constructor(meta, choice, column) {
    this.meta = meta;
    this.column = column;
    this.classes = column?.classes;
    this.log = Boolean(choice?.log) && !this.classes;
    this.layers = meta.columns.find(({ name }) => name === choice?.column)?.layers ?? [];
    if (column && !this.classes) this.setSpan(choice.limits ?? [null, null]);
  }

  // The scale is the whole map's, whatever is in view. Limits that make no scale are not used.
  setSpan(limits) {
    this.span = (this.log ? this.column.logRange : this.column.range) ?? [0, 1];
    const [low, high] = limits.map((end, n) => (end === null ? this.span[n] : this.log ? Math.log10(end) : end));
    if (!Number.isFinite(low + high)) this.problem = "The limits of a log scale must be above 0.";
    else if (low < high) this.span = [low, high];
    else this.problem = `The low end, ${rounded(this.inUnits(low))}, must be below the high end, ${rounded(this.inUnits(high))}.`;
  }

  inUnits(value) {
    return this.log ? 10 ** value : value;
  }

  paintOf(layer, value) {
    if (value === undefined || !this.layers[layer]) return FIRST_LAYER_PAINT + layer;
    if (Number.isNaN(value)) return MISSING_PAINT;
    return this.classes ? value : NUMBER_PAINT;
  }

  channelsOfNumber(value) {
    return VIRIDIS.at((value - this.span[0]) / (this.span[1] - this.span[0]));
  }

  colorOf(paint, mean) {
    if (paint >= FIRST_LAYER_PAINT) return this.meta.layers[paint - FIRST_LAYER_PAINT].colour;
    if (paint === MISSING_PAINT) return MISSING_COLOR;
    if (paint === NUMBER_PAINT) return `rgb(${this.channelsOfNumber(mean)})`;
    return paint < this.classes.length ? this.meta.palette[paint] : OTHER_COLOR;
  }

  // Return the colour of a row by the text of its cell, or nothing if that does not tell.
  colorOfCell(text) {
    if (this.classes) return this.classes.includes(text) ? this.colorOf(this.classes.indexOf(text)) : undefined;
    const number = parseFloat(text?.replace(/^[<>=≤≥~\s]+/, ""));
    const value = this.log ? Math.log10(number) : number;
    return Number.isFinite(value) ? this.colorOf(NUMBER_PAINT, value) : undefined;
  }

  // Say what some rows hold: the `counts` of each class, or the `mean` of their numbers, of which
  // some are only bounds with the truth `above` or `below` them.
  describe({ counts, missing, mean, above = 0, below = 0 }) {
    const { name } = this.column;
    const known = sum(counts);
    const gaps = missing ? [`${name} is missing: ${counted(missing)}`] : [];
    if (!known) return gaps;
    if (this.classes) {
      const present = Array.from(counts, (count, n) => ({ count, word: this.classes[n] ?? "other" })).filter(({ count }) => count);
      present.sort((a, b) => b.count - a.count);
      return [...present.map(({ count, word }) => `${name} = ${word}: ${counted(count)} (${percent(count, known)})`), ...gaps];
    }
    const hedge = above && below ? "about " : above ? "at least " : below ? "at most " : "";
    const bounds = hedge && ` (${counted(above + below)} censored)`;
    return [`${name}: ${this.log ? "geometric mean" : "mean"} ${hedge}${rounded(this.inUnits(mean))}${bounds}`, ...gaps];
  }
}
