// The box that finds rows. A long search shows its matches as they come, and can be stopped.

const SEARCH_HINTS = {
  auto: "An id, a list of ids, or a SMILES",
  smarts: "A substructure, such as c1ccncc1",
  where: "A condition, such as MW < 400 and logP > 2",
};

class Finder {
  constructor(app) {
    this.app = app;
    this.searching = new Task();
    byId("search").addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.submit();
    });
    byId("search-button").onclick = () => this.submit();
    byId("search-kind").onchange = () => {
      this.showHint();
      byId("search").focus();
    };
  }

  open() {
    const { meta, state } = this.app;
    const kinds = [
      new Option(meta.can.smiles ? "Id or SMILES" : "Id", "auto"),
      meta.can.smarts && new Option("SMARTS", "smarts"),
      !meta.offline && new Option("Condition", "where"),
    ];
    fill(byId("search-kind"), kinds).hidden = meta.offline;
    byId("search-kind").value = state.find?.kind ?? "auto";
    byId("search").value = state.find?.text ?? "";
    this.showHint();
  }

  showHint() {
    const kind = byId("search-kind").value;
    byId("search").placeholder = kind === "auto" && !this.app.meta.can.smiles ? "An id, or a list of ids" : SEARCH_HINTS[kind];
  }

  submit() {
    const text = byId("search").value.trim();
    this.searching.stop();
    this.submitted = true;
    this.app.change({ find: text ? { text, kind: byId("search-kind").value } : null, tab: "found", card: null });
  }

  clear() {
    byId("search").value = "";
    this.app.change({ find: null });
  }

  // What was found so far stays.
  stop() {
    this.searching.controller.abort();
    this.show({ ...this.app.found, pending: undefined, stopped: true });
  }

  update() {
    const { app } = this;
    const { find, map, axes } = app.state;
    this.searching.run([map, find, axes], async (signal) => {
      const { submitted } = this;
      this.submitted = false;
      app.found = null;
      if (!find) return;
      const request = { ...find, box: axes.length < 3 ? app.map.plot.viewport.box : undefined };
      try {
        // New matches wait until the map has drawn the last ones.
        const found = await app.ask("find", request, signal, (partial) => app.map.answer && this.show(partial));
        this.show(found, submitted && this.reveal(found));
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        this.show({ count: 0, rows: [], message: error.message });
      }
    });
  }

  show(found, changes) {
    this.app.found = { rows: [], count: 0, ...found };
    this.app.change({ ...changes });
  }

  // Bring what was found into view, and open the card of a single row.
  reveal({ box, count, rows, query, partial, missing, kind }) {
    const { map, state } = this.app;
    const single = count === 1 && !query && !partial && !missing?.length && !["smarts", "where"].includes(kind);
    const wanted = query ? boxAt([query.x, query.y], 0, 0) : box;
    const view = map.plot.viewport.box;
    const hidden = wanted && state.axes.length < 3 && kind !== "smarts" && !cornersOf(wanted).every(([x, y]) => holds(view, x, y));
    const sides = hidden && [0, 1].map((n) => Math.max(view[n + 2] - view[n], 1.2 * (wanted[n + 2] - wanted[n])));
    return { ...(hidden && { box: boxAt(middleOf(wanted), ...sides) }), ...(single && { card: rows[0] }) };
  }
}
