// The choice of colour, and the keys to all that the map shows.

class Legend {
  constructor(app) {
    this.app = app;
    this.counting = new Task();
    byId("color").onchange = ({ target }) => app.change({ color: target.value ? { column: target.value } : null });
    for (const id of ["mean", "log", "low", "high"]) byId(id).onchange = () => this.readScale();
  }

  open() {
    fill(byId("color"), new Option("Density", ""), columnOptions(this.app.meta.columns));
  }

  readScale() {
    const { column } = this.app.state.color;
    const limits = ["low", "high"].map((id) => (byId(id).value ? byId(id).valueAsNumber : null));
    this.app.change({ color: { column, numbers: byId("mean").checked, log: byId("log").checked, limits } });
  }

  update() {
    const { app } = this;
    const { state, coloring } = app;
    this.showControls();
    const request = coloring.column && { ...app.colorRequest, selection: app.passing, box: app.partialBox(coloring.column.name) };
    this.counting.run([state.map, request, coloring.span], async (signal) => {
      if (!same(this.shown, coloring.column)) fill(byId("color-key"));
      this.shown = coloring.column;
      if (request) refill(byId("color-key"), this.colorKey(coloring, await app.ask("histogram", request, signal)));
    });
    refill(byId("layer-key"), app.meta.layers.length > 1 && [element("h3", "Layers"), this.layerList()]);
  }

  showControls() {
    const { state, coloring } = this.app;
    const { color } = state;
    byId("color").value = color?.column ?? "";
    byId("averaging").hidden = !coloring.column?.countable;
    byId("scale").hidden = !coloring.span;
    byId("mean").checked = color?.numbers;
    byId("log").checked = color?.log;
    ["low", "high"].forEach((id, n) => {
      if (color !== this.color && byId(id) !== document.activeElement) byId(id).value = color?.limits?.[n] ?? "";
      byId(id).setAttribute("aria-invalid", Boolean(coloring.problem));
    });
    this.color = color;
    byId("scale-problem").textContent = coloring.problem ? `${coloring.problem} The limits are not used.` : "";
  }

  colorKey(coloring, histogram) {
    const { name, label, censored, note } = coloring.column;
    const title = element("h3.caption", label);
    const counts = coloring.classes || histogram.missing.all > 0;
    const notes = [note, counts && histogram.note].map((text) => text && element("p.note", text));
    if (coloring.classes) return [title, classList(this.app, name, histogram, coloring), ...notes];
    const [low, high] = coloring.span;
    const missing = `${coloring.log ? "missing, or not above 0" : "missing"}: ${counted(histogram.missing.all)}`;
    const bounds = `Censored values (>, <) count at their bound: ${counted(censored)}. A mean with them is at least ▲, at most ▼, or about ◆ its colour.`;
    return [
      title,
      rampKey(VIRIDIS, [low, (low + high) / 2, high].map((value) => rounded(coloring.inUnits(value)))),
      histogram.missing.all > 0 && element("p", swatch(MISSING_COLOR, true), missing),
      element("p.note", `Rows that share a place show their ${coloring.log ? "geometric " : ""}mean.`),
      censored > 0 && element("p.note", bounds),
      ...notes,
    ];
  }

  layerList() {
    const { app } = this;
    const { layers } = app.coloring;
    const entries = app.meta.layers.map(({ name, total, colour }, code) => {
      const plain = code ? swatch(colour, true) : swatch(BACKDROP_COLOR);
      const colored = swatch("conic-gradient(#0072b2 60%, #e69f00 0)");
      if (code && layers[0]) colored.style.border = "1.5px solid #000";
      return { code, name, count: total, total, swatch: layers[code] ? colored : plain };
    });
    return toggleList(entries, app.state.hiddenLayers, (hiddenLayers) => app.change({ hiddenLayers }));
  }

  // These keys are of the picture as it was last drawn, and end at its fullest spot or dot.
  showAmounts(tiers) {
    const keys = tiers.map(({ name, density, sizes, faint }) => {
      if (density?.most > 1) {
        const ticks = [1, density.middle, density.most].map(counted);
        return [element("h3", `${name} in a dot`), rampKey(density.ramp, ticks)];
      }
      return sizes?.largest > 1 && [element("h3", `${name} in a spot`), sizeKey(sizes, faint ? BACKDROP_COLOR : "#8a96a6")];
    });
    fill(byId("amount-key"), ...keys.reverse());
  }
}

function rampKey(ramp, ticks) {
  const strip = element("div.strip", { style: { background: `linear-gradient(to right, ${ramp.stops})` } });
  return element("div.ramp", strip, element("div.ticks", ticks.map((tick) => element("span", tick))));
}

function sizeKey({ largest, of }, color) {
  const counts = new Set([1, Number(Math.round(Math.sqrt(largest)).toPrecision(1)), largest]);
  const key = (count) => {
    const size = `${of(count)}px`;
    return element("span", element("span.swatch", { style: { width: size, height: size, background: color } }), counted(count));
  };
  return element("div.sizes", [...counts].map(key));
}

function columnOptions(columns) {
  const options = (computed) => columns.filter((column) => Boolean(column.computed) === computed).map(({ name }) => new Option(name, name));
  const computed = element("optgroup", options(true));
  computed.label = "Computed";
  return [...options(false), computed.children.length > 0 && computed];
}
