// The page as a whole. It keeps one state (see address.js), and after each change every part brings
// itself up to date. The parts ask a source for rows, and do not know which kind it is.

const ADDRESS_DELAY = 150; // in milliseconds; browsers limit how often the address may change
const CLOSE_UP_ROWS = 25; // about so many are in view after zooming to a row

class App {
  constructor(source) {
    this.source = source;
    this.map = new MapView(this);
    this.region = new RegionTool(this);
    this.finder = new Finder(this);
    this.panel = new Panel(this);
    this.legend = new Legend(this);
    this.toolbar = new Toolbar(this);
    this.parts = [this.toolbar, this.finder, this.region, this.legend, new Filters(this), this.panel];
    [this.updating, this.addressing] = [new Task(), new Task()];
    this.changes = 0;
    this.statesOfMaps = new Map();
  }

  async start() {
    const parts = readAddress();
    await this.map.open();
    await this.open(parts).catch((error) => {
      if (!parts.map) throw error;
      return this.open({}); // a map that "Map these" made is gone once its server has stopped
    });
    new Pointer(this);
    addEventListener("hashchange", () => track(() => this.open(readAddress())));
  }

  // Show a map, given the parts of a state.
  async open(parts) {
    const meta = await askUntilDone(this.source, { ask: "meta", map: parts.map });
    this.updating.stop();
    this.meta = meta;
    this.state = stateFrom(parts, meta);
    this.columns = new Map();
    this.coloring = new Coloring(meta);
    this.found = this.focus = null;
    this.finder.searching.stop();
    for (const part of this.parts) part.open();
    this.change({});
  }

  // Go to a map that "Map these" made, or back. Each is found as it was left.
  async openMap(map) {
    const { color, names, structures } = this.state;
    this.statesOfMaps.set(this.state.map, this.state);
    writeAddress(this.state, this.meta);
    await this.open(this.statesOfMaps.get(map ?? undefined) ?? { map: map ?? undefined, color, names, structures });
    writeAddress(this.state, this.meta, true);
  }

  change(changes, how = {}) {
    this.state = { ...this.state, ...changes };
    this.updating.run(++this.changes, async (signal) => {
      this.coloring = await this.openColoring(signal);
      signal.throwIfAborted();
      for (const part of this.parts) part.update();
      this.map.update(how);
    });
    this.addressing.run(this.state, async (signal) => {
      await pause(ADDRESS_DELAY, signal);
      writeAddress(this.state, this.meta);
    });
  }

  // A column that cannot be coloured is given up, so that the rest of the page goes on working.
  async openColoring(signal) {
    const { meta, state } = this;
    if (!state.color) return new Coloring(meta);
    const { column, numbers } = state.color;
    try {
      const natural = await this.column({ column }, signal);
      const scaled = numbers && natural.classes ? await this.column({ column, numbers }, signal) : natural;
      return new Coloring(meta, state.color, { ...scaled, countable: natural.classes?.every(isWholeNumber) });
    } catch (error) {
      if (error instanceof Refusal) this.change({ color: null });
      throw error;
    }
  }

  async column(request, signal) {
    const key = JSON.stringify(request);
    if (!this.columns.has(key)) this.columns.set(key, await this.ask("column", request, signal));
    return this.columns.get(key);
  }

  ask(ask, request, signal, onPending) {
    return askUntilDone(this.source, { ask, map: this.state.map, axes: this.plane, ...request }, signal, onPending);
  }

  // The one or two axes in which places are asked for.
  get plane() {
    return this.state.axes.slice(0, 2);
  }

  get colorRequest() {
    const { column, log, classes } = this.coloring;
    return column && { column: column.name, log, numbers: !classes };
  }

  // The filters that leave something out.
  get filters() {
    return this.state.filters.filter(isActive);
  }

  // The selection of all rows that are neither filtered out nor hidden.
  get passing() {
    const { hiddenLayers } = this.state;
    const layers = [...this.meta.layers.keys()].filter((layer) => !hiddenLayers.includes(layer));
    return { filters: this.filters, ...(hiddenLayers.length && { layers }) };
  }

  // The columns on a brief card.
  get briefColumns() {
    return [...new Set([this.coloring.column?.name, ...this.meta.hover])].filter(Boolean);
  }

  // On a huge map a computed column covers only the view, which is then a part of the question.
  partialBox(name) {
    const { state, meta, map } = this;
    const isPartial = meta.columns.find((column) => column.name === name).partial;
    return isPartial && state.axes.length < 3 ? (state.box ?? map.wholeBox) : undefined;
  }

  setFilter(filter) {
    const filters = [...this.state.filters];
    const place = filters.findIndex(({ column }) => column === filter.column);
    filters[place < 0 ? filters.length : place] = filter;
    this.change({ filters });
  }

  // Mark on the map the row whose card is open.
  setFocus(card) {
    this.focus = card;
    this.map.drawHighlights();
  }

  // Zoom until the rows about one are few enough for their structures.
  zoomTo(row) {
    track(async () => {
      const [whole, place] = [this.map.wholeBox, this.map.placeOf(row)];
      let [box, side] = [whole, whole[2] - whole[0]];
      for (let count = Infinity, steps = 0; count > 2 * CLOSE_UP_ROWS && steps < 5; steps++) {
        side /= steps ? Math.sqrt(count / CLOSE_UP_ROWS) : 50;
        box = boxAt(place, side, side);
        const polygons = [this.plane.length === 1 ? [[box[0]], [box[2]]] : cornersOf(box)];
        ({ count } = await this.ask("count", { selection: { polygons } }));
      }
      this.change({ box });
    });
  }

  painted() {
    this.legend.showAmounts(this.map.tiers);
    this.toolbar.showStatus(this.map.answer);
  }
}

const SOURCES = { server: ServerSource, kernel: KernelSource, file: FileSource };
window.app = new App(new SOURCES[document.body.dataset.source]());
track(() => app.start());
