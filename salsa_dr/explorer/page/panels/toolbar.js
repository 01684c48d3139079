// The controls around the map: the title and the way back, the tools, the axes, and the status line.

const TOOLS = ["pan", "lasso", "box"];

class Toolbar {
  constructor(app) {
    this.app = app;
    for (const tool of TOOLS) byId(tool).onclick = () => app.change({ tool });
    for (const name of ["names", "structures"]) byId(name).onchange = ({ target }) => app.change({ [name]: target.checked });
    byId("reset").onclick = () => this.reset();
    byId("png").onclick = () => track(() => saveSnapshot(app));
    byId("back").onclick = () => track(() => app.openMap(app.meta.parent.map));
    byId("dismiss").onclick = () => (byId("failure").hidden = true);
    byId("large").onclick = ({ target }) => target.closest("code") || byId("large").close();
    addEventListener("keydown", (event) => this.key(event));
  }

  reset() {
    this.app.change({ box: null, turn: FIRST_TURN });
  }

  key(event) {
    const { app } = this;
    if (event.target.closest?.("input[type=number], textarea, select, dialog") || event.altKey) return;
    const plainKeys = {
      p: () => app.change({ tool: "pan" }),
      l: () => app.change({ tool: "lasso" }),
      b: () => app.change({ tool: "box" }),
      0: () => this.reset(),
      "/": () => byId("search").select(),
      Escape: () => app.change({ card: null, tool: "pan" }),
    };
    const action = event.ctrlKey || event.metaKey ? { z: () => app.region.undo() }[event.key] : plainKeys[event.key];
    if (action) event.preventDefault();
    action?.();
  }

  open() {
    const { meta } = this.app;
    document.title = byId("title").textContent = meta.title;
    byId("back").hidden = !meta.parent;
    byId("back").title = meta.parent ? `Back to ${meta.parent.title}` : "";
    byId("naming").hidden = !meta.can.labels;
    byId("drawing").hidden = byId("molecule-hint").hidden = !meta.molecules;
    this.pickers = meta.axes.slice(0, 3).map((_, place) => {
      const options = meta.axes.map(({ name, number }) => new Option(name, number));
      return element("select", { label: `Axis ${place + 1}`, onchange: () => this.pickAxes(place) }, place > 0 && new Option("none", ""), options);
    });
    fill(byId("axis-pickers"), this.pickers);
    byId("axes").hidden = meta.axes.length < 3;
    const samples = meta.layers.filter(({ held, total }) => held < total);
    const shares = samples.map(({ name, held, total }) => `${counted(held)} of the ${counted(total)} rows of ${name}`);
    const sample = samples.length > 0 && `This page holds a sample: ${shares.join(", and ")}. To reach every row, use salsa-dr explore.`;
    fill(byId("remarks"), [sample, ...meta.matches].map((text) => text && element("p.note", text)));
  }

  // An axis that is picked twice trades places with the one that it replaces.
  pickAxes(place) {
    const picked = this.pickers.map(({ value }) => value);
    const traded = picked.map((value, n) => (n !== place && value && value === picked[place] ? (this.app.state.axes[place] ?? "") : value));
    this.app.change({ axes: traded.filter((value) => value !== "").map(Number), box: null });
  }

  update() {
    const { state } = this.app;
    const deep = state.axes.length === 3;
    for (const tool of TOOLS) {
      byId(tool).setAttribute("aria-pressed", tool === (deep ? "pan" : state.tool));
      byId(tool).disabled = deep && tool !== "pan";
    }
    byId("plot").dataset.tool = deep ? "pan" : state.tool;
    for (const name of ["names", "structures"]) byId(name).checked = state[name];
    this.pickers.forEach((picker, place) => (picker.value = state.axes[place] ?? ""));
  }

  // Say what the picture shows. Rows on a grid are counted by its cells, which reach past the edges.
  showStatus({ layers, note }) {
    const { meta, state, filters } = this.app;
    const shown = layers.filter((_, n) => !state.hiddenLayers.includes(n));
    const count = sum(shown.map((layer) => layer.count));
    const rough = shown.some((layer) => layer.grid) && count < sum(meta.layers.map((layer) => layer.total));
    const sampled = meta.layers.some(({ held, total }) => held < total);
    const drawn = sum(shown.map(({ points }) => points?.x.length ?? 0));
    const deep = state.axes.length === 3;
    byId("status").textContent = [
      `${rough ? "About " : ""}${rowsOf(count)}${sampled ? " of a sample" : ""}${deep ? "" : " in view"}${filters.length ? " pass the filters" : ""}.`,
      deep && drawn < count && `A sample of ${counted(drawn)} is drawn.`,
      deep && "Drag to turn the map. To lasso, set the third axis to none.",
      note,
    ].filter(Boolean).join(" ");
  }
}
