// The map: it asks for what is in view, and draws it as an image, as spots, or as both.

const SETTLING_TIME = 40; // in milliseconds: how long a gesture must rest before rows are asked for
const MOST_POINTS = 50_000;
const MOST_STACKED_POINTS = 200_000; // a grid's stacks are pies of single rows for as long as can be
const COARSEST_BACKDROP = 8; // in pixels
const MOST_RINGS = 60; // more rows that were found are dots
const MOST_LIT = 20_000;

class MapView {
  constructor(app) {
    this.app = app;
    this.plot = new Plot(byId("plot"), {
      moved: () => this.settling.run(this.plot.viewport.box, (signal) => this.settle(signal)),
      outlined: (polygon, adding) => app.region.outline(polygon, adding),
    });
    this.callouts = new Callouts(app, this.plot);
    [this.settling, this.asking, this.painting] = [new Task(), new Task(), new Task()];
    this.tiers = [];
  }

  async open() {
    await this.plot.open();
    new ResizeObserver(() => this.app.meta && this.app.change({})).observe(this.plot.node);
  }

  async settle(signal) {
    await pause(SETTLING_TIME, signal);
    this.app.change({ box: this.plot.viewport.box }, { byGesture: true });
  }

  get axes() {
    return this.app.state.axes.map((number) => this.app.meta.axes.find((axis) => axis.number === number));
  }

  get wholeBox() {
    const [across, up = [0, 1], depth] = this.axes.map((axis) => axis.range);
    return depth ? CAMERA_BOX : [across[0], up[0], across[1], up[1]];
  }

  update({ byGesture }) {
    const { app, plot } = this;
    const { state } = app;
    plot.resize();
    plot.configure(state.tool, state.axes.length);
    const steered = JSON.stringify([state.map, state.axes, state.box, plot.width, plot.height]);
    if (steered !== this.steered && !byGesture) {
      plot.steer(state.box ?? this.wholeBox, this.wholeBox, state.axes.length === 1);
      this.callouts.clear();
    }
    this.steered = steered;

    const { viewport } = plot;
    const deep = state.axes.length === 3;
    const request = {
      axes: state.axes,
      colour: app.colorRequest,
      filters: app.filters,
      points: this.axes[0].spacing ? MOST_STACKED_POINTS : MOST_POINTS,
      ...(!deep && { box: viewport.box, width: viewport.width, height: viewport.height, found: app.found?.found }),
    };
    this.asking.run([state.map, request, app.found?.count], async (signal) => {
      this.answer = undefined;
      this.answer = await app.ask(deep ? "sample" : "view", request, signal);
      this.painting.stop();
      this.repaint();
    });
    if (this.answer) this.repaint();
  }

  repaint() {
    const { state, coloring } = this.app;
    const { viewport } = this.plot;
    const inputs = [viewport, coloring.span, state.turn, state.hiddenLayers, state.names, state.structures];
    this.painting.run(inputs, (signal) => this.paint(viewport, coloring, signal));
    this.drawHighlights();
  }

  async paint(viewport, coloring, signal) {
    const { state } = this.app;
    const camera = state.axes.length === 3 && new Camera(this.axes, state.turn);
    const flatten = (layer) => ({ ...layer, points: layer.points && camera.flattenPoints(layer.points) });
    const answer = camera ? { layers: this.answer.layers.map(flatten) } : { ...this.answer };
    const { backdrop } = answer;
    if (backdrop && (backdrop.box[2] - backdrop.box[0]) / backdrop.columns > COARSEST_BACKDROP * viewport.xStep) delete answer.backdrop;
    this.tiers = tiersOf(answer, coloring, state.hiddenLayers, state.axes.length);
    this.drawTiers(viewport, coloring, camera ? [] : this.axes);
    const cage = camera && camera.cage();
    this.plot.draw("cage", cage ? cage.edges : []);
    this.app.painted();
    await this.callouts.draw({ tiers: this.tiers, viewport, coloring, cage }, signal);
  }

  drawTiers(viewport, coloring, axes) {
    const { plot } = this;
    const stacked = axes.length === 2 && isStacked(this.tiers.flatMap((tier) => tier.batches), axes);
    const gather = (batches) => gatherSpots(batches, viewport, axes, stacked, coloring);
    // Overlays share the spots of the map's own coloured rows where they can, so as not to cover them.
    const [own, overlays] = this.tiers.filter((tier) => !tier.faint);
    const shared = overlays && !own.batches[0].cell && [...own.batches, ...overlays.batches];
    if (shared && gather(shared)) this.tiers.splice(-2, 2, { ...own, batches: shared });
    const { tiers } = this;
    let pixels;
    // Spots lie over the image, so a tier that is under a painted one is painted too.
    for (const tier of [...tiers].reverse()) {
      const isStrip = axes.length === 1 && tier.batches.some((batch) => batch.cell);
      if (!pixels && !isStrip) tier.spots = gather(tier.batches);
      if (tier.spots) tier.sizes = diameters(tier.spots, viewport, stacked && axes[0].spacing / viewport.xStep);
      else pixels ??= new Uint8ClampedArray(4 * viewport.width * viewport.height);
    }
    for (const tier of tiers) if (!tier.spots) tier.density = paintRaster(pixels, tier, viewport, coloring);
    const shapes = tiers.filter((tier) => tier.spots).map((tier) => shapesOfSpots(tier, coloring));
    plot.drawImage(pixels, viewport);
    plot.draw("slices", shapes.flatMap(({ slices }) => slices));
    plot.draw("bounds", shapes.flatMap(({ bounds }) => bounds));
  }

  // Return where a row that a source described is drawn, or nothing if it is not.
  placeOf({ row, x, y }) {
    const { length } = this.app.state.axes;
    if (length < 3) return length === 2 ? [x, y] : [x, row === undefined ? 0.5 : heightOnLine(row)];
    for (const batch of this.tiers.flatMap((tier) => tier.batches)) {
      const n = batch.row.indexOf(row);
      if (n >= 0) return [batch.x[n], batch.y[n]];
    }
  }

  // Draw the region, the rows that were found, and the row whose card is open with its neighbours.
  drawHighlights() {
    const { found, focus, region, state } = this.app;
    const { lit } = this.answer ?? {};
    const matches = lit ? Array.from(lit.row, (row, n) => ({ row, x: lit.x[n], y: lit.y?.[n] })) : [];
    if (found && state.axes.length === 3) matches.push(...Array.from(found.rows, (row) => ({ row })));
    const ring = { marker: "circle", fill: null, color: ACCENT_COLOR, width: 2, size: 16 };
    const dot = { marker: "circle", fill: ACCENT_COLOR, color: "#fff", width: 0.5, size: matches.length > 2000 ? 3.5 : 6 };
    const marked = (rows, look) => rows.map((row) => this.placeOf(row)).filter(Boolean).map(([x, y]) => ({ x, y, ...look }));
    const everyNth = Math.ceil(matches.length / MOST_LIT);
    this.plot.draw("lit", [
      ...marked(matches.filter((_, n) => n % everyNth === 0), matches.length > MOST_RINGS ? dot : ring),
      ...marked(focus?.neighbors ?? [], { ...ring, color: INK, width: 1.2, size: 12 }),
      ...marked(focus ? [focus] : [], { ...ring, color: INK, width: 2.5, size: 22 }),
      ...marked(found?.query ? [found.query] : [], { ...dot, marker: "star", fill: INK, width: 1, size: 24 }),
    ]);
    const outlines = region.outlines.map((polygon) => ({ xs: polygon.map(([x]) => x), ys: polygon.map(([, y]) => y) }));
    this.plot.draw("region", outlines);
  }

  // Return the rows at a pixel as one spot, those of the front tiers first.
  spotAt(pixel) {
    const { viewport } = this.plot;
    const tiled = this.callouts.spotAt(pixel, viewport);
    if (tiled || !holds([0, 0, viewport.width, viewport.height], ...pixel)) return tiled;
    const [x, y] = viewport.toMap(...pixel);
    const distanceTo = (otherX, otherY) => Math.hypot((otherX - x) / viewport.xStep, (otherY - y) / viewport.yStep);
    const hits = [...this.tiers].reverse().map((tier) => {
      if (!tier.spots) return marksNear(tier.batches, x, y, viewport, this.app.coloring);
      const reached = tier.spots.filter((spot) => distanceTo(spot.x, spot.y) < tier.sizes.of(spot.count) / 2 + 4);
      return reached.sort((a, b) => distanceTo(a.x, a.y) - distanceTo(b.x, b.y))[0];
    });
    return hits.find((spot) => spot?.rows.length) ?? hits.find((spot) => spot?.count);
  }
}

// Return as one spot the marks of an image that cover a place, or the row nearest to it with its stack.
function marksNear(batches, x, y, viewport, coloring) {
  const spot = new Spot();
  let [nearest, least] = [null, 4];
  for (const batch of batches) {
    for (let n = 0; n < batch.x.length; n++) {
      const [across, up] = [batch.x[n] - x, batch.y[n] - y];
      if (batch.cell) {
        if (Math.abs(across) < batch.cell[0] / 2 && Math.abs(up) < batch.cell[1] / 2) spot.add(batch, n, coloring);
        continue;
      }
      const distance = Math.abs(across / viewport.xStep) + Math.abs(up / viewport.yStep);
      if (distance < least) [nearest, least] = [[batch.x[n], batch.y[n]], distance];
    }
  }
  const stack = nearest && boxAt(nearest, viewport.xStep, viewport.yStep);
  for (const batch of batches.filter(({ cell }) => stack && !cell)) {
    batch.x.forEach((one, n) => holds(stack, one, batch.y[n]) && spot.add(batch, n, coloring));
  }
  return spot;
}
