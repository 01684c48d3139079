// The region that was lassoed. It lasts until it is cleared or drawn anew, and each change can be undone.

class RegionTool {
  constructor(app) {
    this.app = app;
    byId("undo").onclick = () => this.undo();
  }

  open() {
    this.earlier = [];
  }

  update() {
    const { app } = this;
    byId("undo").disabled = !this.earlier.length;
    const lassoed = app.state.region && { map: app.state.map, ...this.request };
    if (!same(lassoed, this.published)) app.source.publish?.(lassoed);
    this.published = lassoed;
  }

  // What asks a source about the region's rows. It is in the axes that it was drawn in.
  get request() {
    const { axes, polygons } = this.app.state.region;
    return { axes, selection: { ...this.app.passing, polygons } };
  }

  // The polygons in the axes that are shown; none if they were drawn in others.
  get outlines() {
    const { region, axes } = this.app.state;
    if (same(region?.axes, axes)) {
      return axes.length > 1 ? region.polygons : region.polygons.map(([[low], [high]]) => cornersOf([low, -0.03, high, 1.03]));
    }
    const swapped = same(region?.axes, [...axes].reverse());
    return swapped ? region.polygons.map((polygon) => polygon.map(([x, y]) => [y, x])) : [];
  }

  outline(polygon, adding) {
    const { region, axes } = this.app.state;
    const { xStep, yStep } = this.app.map.plot.viewport;
    // Digits beyond a hundredth of a pixel would only lengthen the address.
    const digits = clamp(2 - Math.floor(Math.log10(Math.min(xStep, yStep))), 0, 100);
    const corners = polygon.map((corner) => corner.map((value) => Number(value.toFixed(digits))));
    const [left, , right] = boxAround(corners);
    const kept = !adding ? [] : same(region?.axes, axes) ? region.polygons : this.outlines;
    this.set({ axes, polygons: [...kept, axes.length === 1 ? [[left], [right]] : corners] });
  }

  set(region) {
    this.earlier.push(this.app.state.region);
    this.app.change({ region, tab: "region", card: null });
  }

  undo() {
    if (this.earlier.length) this.app.change({ region: this.earlier.pop(), tab: "region", card: null });
  }

  // Save the region for `select --region`, with the filters, so that it gives the rows that are listed.
  async save() {
    const { meta, state } = this.app;
    const named = await Promise.all(this.app.filters.map((filter) => this.withClassNames(filter)));
    const isInAllLayers = (column) => meta.columns.find(({ name }) => name === column).layers.every(Boolean);
    const filters = named.map((filter) => (isInAllLayers(filter.column) ? filter : { ...filter, optional: true }));
    const region = { format: "salsa-dr region", version: filters.length ? 2 : 1, map_id: meta.mapId, ...state.region };
    if (filters.length) region.filters = filters;
    download("region.json", new Blob([JSON.stringify(region)], { type: "application/json" }));
  }

  // In the file, classes go by name, and null stands for the rows that have none.
  async withClassNames(filter) {
    const { column, hidden } = filter;
    if (!hidden) return filter;
    const { classes } = await this.app.ask("column", { column });
    const names = (codes) => codes.map((code) => classes[code] ?? null);
    if (!hidden.includes(classes.length)) return { column, hide: names(hidden) };
    return { column, keep: names([...classes.keys(), MISSING_CLASS].filter((code) => !hidden.includes(code))) };
  }
}
