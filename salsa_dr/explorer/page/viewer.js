// The controls, and the state that they change.

const HINT = "Hover over a spot to see its rows, and click to list them all. Scroll to zoom. Lasso to choose a region; hold Shift to add to it. Click the legend to hide a class or a layer.";

class Viewer {
  constructor(rows) {
    this.rows = rows;
    this.state = {
      shown: rows.shown, tool: "pan", density: true, colours: null, limits: [NaN, NaN],
      hiddenClasses: new Set(), hiddenLayers: new Set(), region: [], marked: [],
    };
    this.figure = new Figure(rows, this.state, byId("map"));
    [this.chosen, this.heading, this.busy] = [[], "", Promise.resolve()];
  }

  // Changes take turns, since unpacking a column and drawing both take a moment.
  change(update = () => {}) {
    this.waiting = (this.waiting ?? 0) + 1;
    document.body.dataset.ready = false;
    this.busy = this.busy.then(update).then(async () => {
      if (this.waiting > 1) return;
      byId("tip").hidden = true;
      this.showControls(); // first, since they take room from the map
      await this.figure.draw();
      this.report();
    }).catch(fail).finally(() => (document.body.dataset.ready = !--this.waiting));
    return this.busy;
  }

  async start() {
    const { rows, state, figure } = this;
    const names = rows.columns.map(({ name }) => name).filter((name) => name === rows.colour?.name || !["id", "smiles"].includes(name));
    byId("colour").append(new Option("none", ""), ...names.map((name) => new Option(name, name)));
    byId("sort").append(new Option("as listed", ""), new Option("high first", "-1"), new Option("low first", "1"));
    if (rows.colour) {
      byId("colour").value = rows.colour.name;
      byId("log").checked = rows.colour.log;
      [byId("low").value, byId("high").value] = rows.colour.limits.map((end) => end ?? "");
    }
    this.pickers = rows.axes.slice(0, 3).map((_, place) => {
      const picker = Object.assign(element("select"), { ariaLabel: `Axis ${place + 1}` });
      picker.append(...(place ? [new Option("none", "")] : []), ...rows.axes.map(({ name }, n) => new Option(name, n)));
      picker.onchange = () => this.change(() => this.pickAxes(place));
      byId("axes").append(picker, " ");
      return picker;
    });
    byId("axes").hidden = rows.axes.length < 3;
    figure.home();
    await this.change(() => this.recolour());
    this.listenToControls();
    this.listenToMap();
    new ResizeObserver(() => {
      const { clientWidth, clientHeight, layout } = figure.node;
      if (clientWidth && (clientWidth !== layout.width || clientHeight !== layout.height)) this.change();
    }).observe(figure.node);
  }

  listenToControls() {
    const { rows, state, figure } = this;
    byId("colour").onchange = () => this.change(() => {
      [byId("low").value, byId("high").value, byId("log").checked, byId("mean").checked] = ["", "", false, false];
      return this.recolour();
    });
    for (const id of ["mean", "log", "low", "high"]) byId(id).onchange = () => this.change(() => this.recolour());
    byId("density").onchange = () => this.change(() => (state.density = byId("density").checked));
    for (const tool of ["pan", "lasso", "box"]) byId(tool).onclick = () => this.change(() => (state.tool = tool));
    byId("reset").onclick = () => this.change(() => (figure.home(), this.choose([], "")));
    // Not `onkeydown`, which cancels every key for which its handler returns false.
    byId("search").addEventListener("keydown", ({ key, isComposing }) => {
      if (key === "Enter" && !isComposing) this.change(() => this.search(byId("search").value));
    });
    byId("sort").onchange = () => this.report();
    byId("more").onclick = () => this.addCards();
    byId("save-csv").onclick = async () => download("selection.csv", await asCsv(rows, this.listed), "text/csv");
    byId("save-region").onclick = () => download("region.json", asRegion(rows, state.shown, state.region), "application/json");
  }

  listenToMap() {
    const { state, figure } = this;
    const map = figure.node;
    const onPlot = (event) => !figure.deep && event.target.classList?.contains("nsewdrag");
    map.addEventListener("pointermove", (event) => {
      this.pointer = event;
      if (!figure.deep) this.hover(onPlot(event) && !event.buttons ? figure.spotAt(event) : []);
    });
    map.addEventListener("pointerleave", () => this.hover([]));
    map.addEventListener("pointerdown", (event) => {
      [this.pressed, this.adding] = [event, event.shiftKey];
      this.under = figure.deep ? this.hovered : onPlot(event) ? figure.spotAt(event) : [];
    }, true);
    addEventListener("pointerup", ({ clientX, clientY }) => {
      const [members, from] = [this.under, this.pressed];
      this.under = null;
      if (!members?.length || Math.hypot(clientX - from.clientX, clientY - from.clientY) > 3) return;
      setTimeout(() => this.change(() => this.choose(members, "in this spot")));
    }, true);
    map.on("plotly_hover", ({ points: [point] }) => this.hover(figure.deepSpots?.[point.curveNumber]?.[point.pointNumber]?.rows ?? []));
    map.on("plotly_unhover", () => this.hover([]));
    map.on("plotly_relayout", (changes) => {
      if (figure.deep || !Object.keys(changes).some((name) => name.includes("axis.range"))) return;
      const ranges = [[...map.layout.xaxis.range], [...map.layout.yaxis.range]];
      this.change(() => (figure.ranges = ranges));
    });
    map.on("plotly_selected", (event) => {
      const { lassoPoints: lasso, range: box } = event ?? {};
      const corners = box && [[0, 0], [1, 0], [1, 1], [0, 1]].map(([i, j]) => [box.x[i], box.y[j]]);
      const polygon = corners || lasso?.x.map((x, n) => [x, lasso.y[n]]);
      if (!(polygon?.length > 2)) return;
      const region = [...(this.adding ? state.region : []), polygon];
      setTimeout(() => this.change(() => this.chooseRegion(region)));
    });
    map.on("plotly_legendclick", ({ data, curveNumber }) => {
      const { kind, place } = data[curveNumber].meta ?? {};
      const hidden = { class: state.hiddenClasses, layer: state.hiddenLayers }[kind];
      if (hidden) this.change(() => hidden.delete(+place) || hidden.add(+place));
      return false;
    });
  }

  async recolour() {
    const column = await this.rows.load(byId("colour").value);
    this.state.colours = column ? new Colours(column, byId("log").checked, byId("mean").checked) : null;
    this.state.hiddenClasses.clear();
    this.state.limits = ["low", "high"].map((id) => byId(id).valueAsNumber);
  }

  // An axis that is picked twice trades places with the one that it replaces.
  pickAxes(place) {
    const picked = this.pickers.map(({ value }, n) => (n !== place && value && value === this.pickers[place].value ? (this.state.shown[place] ?? "") : value));
    this.state.shown = picked.filter((value) => value !== "").map(Number);
    this.state.region = [];
    if (this.heading === "in the region") this.choose([], "");
    this.figure.home();
  }

  choose(members, heading, region = []) {
    [this.chosen, this.heading] = [members, heading];
    Object.assign(this.state, { region, marked: region.length ? [] : members });
  }

  chooseRegion(region) {
    const [x, y] = this.figure.axes.map(({ values }) => values);
    this.choose(this.rows.where((row) => region.some((polygon) => encloses(polygon, x[row], y[row]))), "in the region", region);
  }

  search(text) {
    if (!text.trim()) return this.choose([], "");
    this.choose(findRows(this.rows, text), `found for “${text.trim().slice(0, 60)}”`);
    this.figure.centreOn(this.chosen);
  }

  describe(members) {
    const { rows, state, figure } = this;
    const lines = rows.layers.flatMap(({ name, held, total }, n) => {
      const count = members.filter((row) => rows.layerOf[row] === n).length;
      if (!count || (rows.layers.length === 1 && held === total)) return [];
      return [`${name}: ${counted(count)}${held < total ? " of its sample" : ""}`];
    });
    const coloured = members.filter((row) => figure.coloured(rows.layerOf[row]));
    return [...lines, ...(coloured.length > 1 ? [state.colours.describe(coloured)] : [])].join("\n");
  }

  hover(members) {
    const tip = byId("tip");
    const same = members[0] === this.hovered?.[0] && members.length === this.hovered?.length;
    this.hovered = members;
    if (!members.length || !this.pointer) return (tip.hidden = true);
    if (!same || tip.hidden) {
      const lines = [`${rowsOf(members.length)} here. Click to list them.`, this.describe(members)];
      const cards = members.slice(0, 2).map((row) => card(this.rows, row, this.state.colours));
      tip.replaceChildren(...(members.length > 1 ? [element("p", lines.join("\n"))] : []), ...cards);
    }
    Object.assign(tip, { hidden: false }).style.left = 0;
    const { clientX, clientY } = this.pointer;
    const fits = clientX + 18 + tip.offsetWidth < innerWidth;
    tip.style.left = `${Math.max(0, fits ? clientX + 18 : clientX - 18 - tip.offsetWidth)}px`;
    tip.style.top = `${Math.max(0, Math.min(clientY + 12, innerHeight - tip.offsetHeight - 4))}px`;
  }

  showControls() {
    const { state, figure } = this;
    const { colours } = state;
    byId("notes").textContent = this.notes().filter(Boolean).join(" ");
    this.pickers.forEach((picker, place) => (picker.value = state.shown[place] ?? ""));
    byId("averaging").hidden = !colours?.countable;
    byId("scale").hidden = !colours || Boolean(colours.classes);
    for (const tool of ["pan", "lasso", "box"]) {
      Object.assign(byId(tool), { ariaPressed: state.tool === tool && !figure.deep, disabled: figure.deep });
    }
  }

  // List the chosen rows.
  report() {
    const { rows, state, figure } = this;
    const { colours, region } = state;
    const listed = (this.listed = this.chosen.filter((row) => !region.length || figure.visible(row)));
    listed.sort((a, b) => rows.layerOf[b] - rows.layerOf[a]);
    if (colours && byId("sort").value) {
      const rank = (row) => (Number.isNaN(colours.places[row]) ? Number.MAX_VALUE : byId("sort").value * colours.places[row]);
      listed.sort((a, b) => rank(a) - rank(b));
    }
    const caveats = [
      listed.length < this.chosen.length && `${counted(this.chosen.length - listed.length)} more are hidden by the legend.`,
      rows.sampled && region.length && "The CSV has only the sample. For every row, save the region and give it to salsa-dr select --region.",
      rows.sampled && !listed.length && !region.length && "This page holds only a sample of the rows.",
    ];
    byId("chosen").textContent = this.heading ? `${rowsOf(listed.length)} ${this.heading}` : "Nothing is chosen";
    byId("summary").textContent = this.heading ? [this.describe(listed), ...caveats].filter(Boolean).join("\n") : HINT;
    byId("saving").hidden = !listed.length && !region.length;
    byId("save-region").hidden = !region.length;
    byId("sorting").hidden = !colours;
    const showing = [this.chosen, colours, listed.length, byId("sort").value];
    if (showing.some((one, n) => one !== this.showing?.[n])) {
      byId("cards").replaceChildren();
      this.addCards();
    }
    this.showing = showing;
  }

  addCards() {
    const cards = byId("cards");
    const next = this.listed.slice(cards.childElementCount, cards.childElementCount + CARDS_AT_A_TIME);
    cards.append(...next.map((row) => card(this.rows, row, this.state.colours)));
    byId("more").hidden = cards.childElementCount >= this.listed.length;
  }

  notes() {
    const { layers, sampled, count } = this.rows;
    const { colours } = this.state;
    const samples = layers.filter(({ held, total }) => held < total).map(({ name, held, total }) => `${counted(held)} of the ${counted(total)} rows of ${name}`);
    const dropped = colours?.log && colours.values.filter((value) => value <= 0).length;
    return [
      sampled ? `This page holds a sample: ${samples.join(", and ")}. The density is of all rows.` : `This page holds all ${rowsOf(count)}.`,
      "Rows that share a place are one spot, sized by their number.",
      ...this.rows.matches,
      colours?.column.censored && `Censored values (>, <) count at their bound: ${counted(colours.column.censored)}. A mean that includes them is a bound too, drawn ${this.figure.deep ? "as ◆" : "as ▲ (at least), ▼ (at most) or ◆ (either)"}.`,
      colours?.column.problem,
      dropped && `Values of 0 or less count as missing: ${counted(dropped)}.`,
      this.figure.deep && "Drag to rotate. To lasso, set the third axis to none.",
    ];
  }
}

function fail(error) {
  byId("chosen").textContent = `The page failed: ${error.message}`;
  console.error(error);
}

Rows.open().then((rows) => (window.viewer = new Viewer(rows)).start()).catch(fail);
