// The source of an offline page. It answers the server's requests from the rows that it holds.
// Each request has a method of its name.

class FileSource {
  constructor() {
    this.opening = HeldRows.open();
    this.searches = []; // the rows that each search found; its place here is its token
  }

  async answer(request) {
    this.held = await this.opening;
    return this[request.ask](request);
  }

  download({ name, content }) {
    download(name, new Blob([content], { type: "text/csv" }));
  }

  chosen({ found, ...selection }, axes) {
    return this.held.chosen(found ? { ...selection, rows: this.searches[found - 1] } : selection, axes);
  }

  meta() {
    return this.held.about;
  }

  async column(request) {
    const { name, classes, values, censored, problem } = await this.held.scaled({ ...request, log: false });
    if (classes) return { name, label: name, classes };
    const logarithms = (await this.held.scaled({ ...request, log: true })).values;
    const [range, logRange] = [values, logarithms].map(usualRange);
    return { name, label: name, range: range ?? [0, 1], logRange, censored, note: problem };
  }

  async view({ axes, box, colour, filters, found }) {
    const { held } = this;
    const column = colour && (await held.scaled(colour));
    const [xs, ys] = axes.map((axis) => held.coordinates.get(axis));
    const inBox = (row) => xs[row] >= box[0] && xs[row] <= box[2] && (!ys || (ys[row] >= box[1] && ys[row] <= box[3]));
    const rows = (await held.chosen({ filters })).filter(inBox);
    return {
      layers: this.byLayer(rows, axes, column),
      lit: found && this.points(this.searches[found - 1], axes),
      backdrop: await this.densityOfAllRows(axes),
    };
  }

  async sample({ axes, colour, filters }) {
    const column = colour && (await this.held.scaled(colour));
    return { layers: this.byLayer(await this.held.chosen({ filters }), axes, column) };
  }

  byLayer(rows, axes, column) {
    return this.held.about.layers.map((_, layer) => {
      const own = rows.filter((row) => this.held.layerOf[row] === layer);
      return { count: own.length, points: this.points(own, axes, column?.layers[layer] && column) };
    });
  }

  points(rows, axes, column) {
    const take = (values) => {
      const taken = new Float64Array(rows.length);
      for (let n = 0; n < rows.length; n++) taken[n] = values[rows[n]];
      return taken;
    };
    const [x, y, z] = axes.map((axis) => take(this.held.coordinates.get(axis)));
    const coloured = column && { value: take(column.values), relation: column.relations && take(column.relations) };
    return { row: rows, x, y, z, ...coloured };
  }

  // A page that holds a sample also has the counts of all the map's rows, on a grid.
  async densityOfAllRows(axes) {
    const name = `density-${[...axes].sort((a, b) => a - b).join("-")}`;
    if (!byId(`part-${name}`)) return undefined;
    const stored = new Uint32Array(await unpack(name)); // the lower axis varies slowest
    const columns = this.held.about.densityBins;
    const count = axes[0] < axes[1] ? stored.map((_, n) => stored[(n % columns) * columns + Math.floor(n / columns)]) : stored;
    const [across, up = [0, 1]] = axes.map((axis) => this.held.about.axes.find(({ number }) => number === axis).range);
    return { box: [across[0], up[0], across[1], up[1]], columns, rows: count.length / columns, count };
  }

  async labels({ axes, box, width, column: name }) {
    const column = name ? await this.held.column(name) : await this.firstClassColumn();
    if (!column) return { labels: [] };
    const rows = await this.held.chosen({ polygons: [cornersOf(box)] }, axes);
    const [xs, ys] = axes.map((axis) => this.held.coordinates.get(axis));
    return { labels: commonestClasses(column, rows, xs, ys, (box[2] - box[0]) / width) };
  }

  // Return the first brief column whose classes hold most rows, unlike one of names or of free text.
  async firstClassColumn() {
    const columns = await Promise.all(this.held.about.hover.map((name) => this.held.column(name)));
    return columns.find(({ classes, values }) => classes?.length > 1 && 2 * values.filter((code) => code < classes.length).length > values.length);
  }

  async rows({ rows, columns = [], axes }) {
    const { held } = this;
    const ids = await held.column("id");
    const smiles = held.about.molecules && (await held.column("smiles"));
    const shown = await Promise.all(columns.map((name) => held.column(name)));
    const record = (row) => ({
      row,
      layer: held.layerOf[row],
      id: ids.cells[row],
      smiles: smiles && smiles.cells[row],
      drawing: held.drawing(row),
      x: held.coordinates.get(axes[0])[row],
      y: held.coordinates.get(axes[1])?.[row],
      cells: Object.fromEntries(shown.map((column) => [column.name, (column.shown ?? column.cells)[row]])),
    });
    return { rows: Array.from(rows, record) };
  }

  async card({ row, axes }) {
    const { columns, layers } = this.held.about;
    const [record] = (await this.rows({ rows: [row], axes, columns: columns.map(({ name }) => name) })).rows;
    const link = layers[record.layer].links.find(({ pattern }) => record.id.match(pattern));
    const url = link?.url.replace("{}", record.id.match(link.pattern)[1]);
    return { ...record, link: link && { text: link.text, url } };
  }

  async find({ text, axes }) {
    const { held } = this;
    const smiles = held.about.molecules ? (await held.column("smiles")).cells : [];
    const { rows, ...report } = findText(text, (await held.column("id")).cells, smiles);
    const [xs, ys] = axes.map((axis) => held.coordinates.get(axis));
    const box = rows.length ? boxAround(rows.map((row) => [xs[row], ys?.[row] ?? 0])) : null;
    return { found: this.searches.push(rows), count: rows.length, rows: rows.slice(0, 400), box, ...report };
  }

  async count({ selection, axes }) {
    const rows = await this.chosen(selection, axes);
    const layers = this.held.about.layers.map(() => 0);
    for (const row of rows) layers[this.held.layerOf[row]] += 1;
    return { count: rows.length, layers };
  }

  async list({ selection, axes, sort, start, limit }) {
    const { layerOf } = this.held;
    const rows = (await this.chosen(selection, axes)).sort((a, b) => layerOf[b] - layerOf[a] || a - b);
    if (sort) {
      const { values } = await this.held.column(sort.column);
      const rank = (row) => (Number.isNaN(values[row]) ? Number.MAX_VALUE : sort.descending ? -values[row] : values[row]);
      rows.sort((a, b) => rank(a) - rank(b));
    }
    return { rows: rows.slice(start, start + limit) };
  }

  async histogram(request) {
    const column = await this.held.scaled(request);
    const hasColumn = (row) => column.layers[this.held.layerOf[row]];
    const [all, chosen] = await Promise.all([{}, request.selection].map((one) => this.chosen(one, request.axes)));
    return histogramOf(column, all.filter(hasColumn), chosen.filter(hasColumn));
  }

  async save({ selection, axes }) {
    return { name: "selection.csv", content: await asCsv(this.held, await this.chosen(selection, axes)) };
  }
}
