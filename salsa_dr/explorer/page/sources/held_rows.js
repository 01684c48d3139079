// The rows that an offline page holds, unpacked from the parts that contents.py wrote.

async function unpack(name) {
  const text = byId(`part-${name}`).textContent;
  let bytes = Uint8Array.fromBase64?.(text);
  if (!bytes) {
    const raw = atob(text);
    bytes = new Uint8Array(raw.length);
    for (let n = 0; n < raw.length; n++) bytes[n] = raw.charCodeAt(n);
  }
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).arrayBuffer();
}

const unpackJson = async (name) => JSON.parse(new TextDecoder().decode(await unpack(name)));

class HeldRows {
  static async open() {
    const drawn = byId("part-drawings") && unpack("drawings");
    return new HeldRows(...(await Promise.all([unpackJson("about"), unpack("coordinates"), drawn])));
  }

  constructor(about, coordinates, drawings) {
    this.about = about;
    this.count = sum(about.layers.map((layer) => layer.held));
    this.coordinates = new Map(
      about.axes.map(({ number }, n) => [number, new Float64Array(coordinates, 8 * n * this.count, this.count)]),
    );
    this.layerOf = new Uint8Array(this.count);
    about.layers.forEach(({ first }, n) => this.layerOf.fill(n, first));
    this.columns = new Map();
    if (drawings) {
      this.starts = new Uint32Array(this.count + 1);
      new Uint16Array(drawings, 0, this.count).forEach((size, n) => (this.starts[n + 1] = this.starts[n] + size));
      this.drawings = new Uint8Array(drawings, 2 * this.count);
    }
  }

  drawing(row) {
    return this.drawings?.subarray(this.starts[row], this.starts[row + 1]);
  }

  // A column is unpacked on first use. Its `values` are class numbers or numbers, NaN if missing.
  // `relations` is above 0 where the truth lies above the number, and below 0 where it lies below.
  column(name) {
    if (!this.columns.has(name)) this.columns.set(name, this.unpackColumn(name));
    return this.columns.get(name);
  }

  async unpackColumn(name) {
    const place = this.about.held.findIndex((column) => column.name === name);
    const column = { ...this.about.held[place], ...(await unpackJson(`column-${place}`)) };
    const { cells, classes, blanks, numbers } = column;
    if (classes) {
      const codes = new Map([...blanks.map((word) => [word, NaN]), ...classes.map((word, n) => [word, n])]);
      column.values = Float64Array.from(cells, (cell) => codes.get(cell) ?? classes.length);
    } else if (numbers) {
      column.values = Float64Array.from(numbers, (number) => number ?? NaN);
    } else {
      column.values = Float64Array.from(cells, (cell) => (cell === "" ? NaN : +cell));
    }
    return column;
  }

  // Return a column as it is coloured: whole-number classes may be read as numbers, or logarithms.
  async scaled({ column: name, numbers, log }) {
    const column = await this.column(name);
    if (column.classes && !numbers) return column;
    const values = column.classes ? column.values.map((code, row) => (Number.isNaN(code) ? NaN : +column.cells[row])) : column.values;
    const logarithms = log && values.map((value) => (value > 0 ? Math.log10(value) : NaN));
    return { ...column, classes: undefined, values: logarithms || values };
  }

  // Return the numbers of the rows that meet all parts of a selection, in order.
  async chosen({ polygons, rows, filters = [], layers }, axes) {
    const tests = await Promise.all(filters.map((filter) => this.testOf(filter)));
    if (layers) tests.push((row) => layers.includes(this.layerOf[row]));
    if (polygons) tests.push(regionTest(polygons, ...axes.map((axis) => this.coordinates.get(axis))));
    let chosen = rows ? Uint32Array.from(rows).sort() : new Uint32Array(this.count).map((_, row) => row);
    for (const test of tests) chosen = chosen.filter(test);
    return chosen;
  }

  // As in `select`, a missing value is in no range, and a bound such as >10 only if it surely is.
  async testOf({ column, hidden, low, high }) {
    const { values, relations, layers } = await this.scaled({ column, numbers: !hidden });
    const inRange = (value, relation) =>
      (low === undefined || (value >= low && relation >= 0)) && (high === undefined || (value <= high && relation <= 0));
    const isShown = (code) => !hidden.includes(Number.isNaN(code) ? MISSING_CLASS : code);
    const passes = hidden ? isShown : inRange;
    return (row) => !layers[this.layerOf[row]] || passes(values[row], relations?.[row] ?? 0);
  }
}

// Return a test of whether a row is inside any of the polygons, or with one axis the intervals.
function regionTest(polygons, xs, ys) {
  const tests = polygons.map((polygon) => {
    const [left, bottom, right, top] = boxAround(polygon);
    const across = (row) => xs[row] >= left && xs[row] <= right;
    if (!ys) return across;
    return (row) => across(row) && ys[row] >= bottom && ys[row] <= top && encloses(polygon, xs[row], ys[row]);
  });
  return (row) => tests.some((test) => test(row));
}

// The even-odd rule and the edges themselves, with the arithmetic of regions.py.
function encloses(polygon, x, y) {
  let odd = false;
  for (let n = 0; n < polygon.length; n++) {
    const from = polygon[n];
    const to = polygon[(n + 1) % polygon.length];
    if (y < Math.min(from[1], to[1]) || y > Math.max(from[1], to[1])) continue;
    const crossing = from[0] + ((y - from[1]) * (to[0] - from[0])) / (to[1] - from[1]);
    if (from[1] === to[1] ? (x - from[0]) * (x - to[0]) <= 0 : x === crossing) return true;
    if (from[1] <= y !== to[1] <= y && x < crossing) odd = !odd;
  }
  return odd;
}
