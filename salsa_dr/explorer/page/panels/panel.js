// The panel beside the map: the rows of the region, of the search or of a spot, or one row's card.

const TAB_NAMES = { region: "Region", found: "Found", spot: "Spot" };
const MOST_SUMMARY_LINES = 4; // the rest are folded away

class Panel {
  constructor(app) {
    this.app = app;
    [this.listing, this.reading, this.acting] = [new Task(), new Task(), new Task()];
  }

  open() {
    this.spot = null;
    this.order = "";
  }

  showSpot(spot) {
    const { app } = this;
    const { plane } = app;
    const box = spot.rows.length ? null : spot.box;
    const polygons = box && [plane.length === 1 ? [[box[0]], [box[2]]] : cornersOf(box)];
    this.spot = { axes: plane, selection: box ? { ...app.passing, polygons } : { rows: spot.rows } };
    app.change({ tab: "spot", card: null });
  }

  // For each tab that has something to show, what asks a source about its rows.
  get requests() {
    const { state, region, found, plane } = this.app;
    return {
      ...(state.region && { region: region.request }),
      ...(state.find && { found: { axes: plane, selection: { found: found?.found } } }),
      ...(this.spot && { spot: this.spot }),
    };
  }

  update() {
    const { app, requests } = this;
    const { state, found } = app;
    const tab = state.tab in requests ? state.tab : Object.keys(requests)[0];
    const hasCard = state.card !== null;
    this.showTabs(Object.keys(requests), tab, hasCard);
    byId("welcome").hidden = hasCard || Boolean(tab);
    byId("listing").hidden = hasCard || !tab;
    byId("card").hidden = !hasCard;
    const colors = [app.colorRequest, app.coloring.span];
    const progress = tab === "found" && [state.find, found?.count, found?.message, Boolean(found?.pending), found?.stopped];
    this.listing.run([state.map, tab, requests[tab], progress, colors, this.order], (signal) => tab && this.showList(tab, requests[tab], signal));
    this.reading.run([state.map, state.card, state.axes, colors, this.everywhere], (signal) => this.showCard(state.card, signal));
  }

  showTabs(tabs, current, hasCard) {
    const { app } = this;
    const closers = {
      region: () => app.region.set(null),
      found: () => app.finder.clear(),
      spot: () => {
        this.spot = null;
        app.change({});
      },
    };
    const tabFor = (name, chosen, choose, close) =>
      element(
        chosen ? "span.tab.chosen" : "span.tab",
        button(name, choose, { name }),
        button("×", close, { label: `Clear the ${name.toLowerCase()}`, title: "Clear" }),
      );
    if (same(this.tabs, [tabs, current, hasCard])) return;
    this.tabs = [tabs, current, hasCard];
    refill(
      byId("tabs"),
      tabs.map((tab) => tabFor(TAB_NAMES[tab], tab === current && !hasCard, () => app.change({ tab, card: null }), closers[tab])),
      hasCard && tabFor("Card", true, () => {}, () => app.change({ card: null })),
    );
  }

  async showList(tab, request, signal) {
    const { app } = this;
    const { found, coloring } = app;
    const [head, body] = [byId("listing-head"), byId("panel-body")];
    const searching = tab === "found" && (!found || found.pending);
    fill(body).scrollTop = 0;
    if (searching || (tab === "found" && !found.count && !found.query)) {
      const heading = element("h2", searching ? `Searching… ${counted(found?.count ?? 0)} so far` : "0 rows found");
      if (searching && this.stopButton?.isConnected) return head.firstChild.replaceWith(heading);
      this.stopButton = searching ? button("Stop", () => app.finder.stop(), { id: "stop" }) : null;
      return fill(head, heading, !searching && element("p.summary", found.message), this.stopButton);
    }
    head.classList.add("stale");
    const counts = await app.ask("count", request, signal).finally(() => signal.aborted || head.classList.remove("stale"));
    const summary = element("div.summary", this.remarks(tab, counts).map((line) => element("div", line)));
    const where = { region: "in the region", found: "found", spot: "in this spot" }[tab];
    const query = tab === "found" && found.query;
    refill(head, element("h2", query ? "Your structure" : `${rowsOf(counts.count)} ${where}`), summary, this.actions(tab, request, counts.count, query));
    const sort = coloring.column && this.order ? { column: coloring.column.name, descending: this.order === "high" } : undefined;
    if (query) fill(body, enlargeable(query, "Your structure"), ...neighborCards(app, found, "Nearest analogues"));
    else fill(body, rowList(app, { ...request, sort }, counts.count, signal));
    if (coloring.column && counts.count > 1 && !query) summary.append(...(await this.describeColors(request, signal)));
  }

  remarks(tab, { layers, note }) {
    const { meta, state, found, filters, region } = this.app;
    const isSample = ({ held, total }) => held < total;
    const sampled = meta.layers.some(isSample);
    const drawnIn = tab === "region" && state.region.axes.map((number) => meta.axes.find((axis) => axis.number === number).name);
    return [
      tab === "found" && (found.stopped ? "The search was stopped. Find again to go on." : found.message),
      drawnIn && !region.outlines.length && `It was drawn on ${drawnIn.join(" and ")}.`,
      tab === "region" && (filters.length > 0 || state.hiddenLayers.length > 0) && "Rows that are filtered out or hidden are left out.",
      ...meta.layers.map((layer, n) => meta.layers.length > 1 && layers[n] && `${layer.name}: ${counted(layers[n])}${isSample(layer) ? " of its sample" : ""}`),
      sampled && tab === "region" && "The list and the CSV have only the sample. For every row, save the region and give it to salsa-dr select --region.",
      sampled && tab === "found" && "Only the sample was searched.",
      note,
    ].filter(Boolean);
  }

  async describeColors(request, signal) {
    const { app } = this;
    const { coloring } = app;
    const histogram = await app.ask("histogram", { ...app.colorRequest, ...request, box: app.partialBox(coloring.column.name) }, signal);
    const described = coloring.describe({ ...histogram, counts: histogram.chosen, missing: histogram.missing.chosen });
    const lines = described.map((line) => element("div", line));
    const folded = lines.length > MOST_SUMMARY_LINES ? lines.splice(MOST_SUMMARY_LINES - 1) : [];
    if (folded.length) lines.push(element("details", element("summary", `${folded.length} more`), folded));
    return histogram.note ? [...lines, element("div", histogram.note)] : lines;
  }

  actions(tab, request, count, query) {
    const { app } = this;
    const { can } = app.meta;
    const save = (format) => () => this.act(async (signal) => app.source.download(await app.ask("save", { ...request, format }, signal)));
    const remap = () => this.act(async (signal) => app.openMap((await app.ask("remap", request, signal)).map));
    const orders = [new Option("As listed", ""), new Option("High first", "high"), new Option("Low first", "low")];
    const onchange = ({ target }) => {
      this.order = target.value;
      app.change({});
    };
    const sort = element("select", { id: "sort", name: "sort", label: "Sort by the colour", title: "Sort by the colour", onchange }, orders);
    sort.value = this.order;
    return element(
      "div.actions",
      query && this.zoomButton(query),
      query && searchAllButton(app.found, () => app.change({ find: { ...app.state.find, everywhere: true } })),
      can.remap && count > 2 && !query && button("Map these", remap, { id: "remap", className: "primary", title: "Make a new map of these rows" }),
      count > 0 && button("Save CSV", save("csv"), { id: "save-csv" }),
      count > 0 && can.sdf && button("Save SDF", save("sdf"), { id: "save-sdf" }),
      tab === "region" && button("Save region", () => track(() => app.region.save()), { id: "save-region", title: "For salsa-dr select --region" }),
      count > 1 && !query && app.coloring.column && sort,
    );
  }

  zoomButton(record) {
    return this.app.state.axes.length < 3 && button("Zoom to it", () => this.app.zoomTo(record), { className: "zoom-to" });
  }

  // Saving and mapping may take long, so they can be cancelled.
  act(work) {
    this.acting.stop();
    this.acting.run(null, async (signal) => {
      const cancel = button("Cancel", () => this.acting.stop(), { className: "cancel" });
      byId("progress").append(cancel);
      await work(signal).finally(() => cancel.remove());
    });
  }

  // A card may come before its neighbours do.
  async showCard(row, signal) {
    const { app } = this;
    const node = byId("card");
    app.setFocus(null);
    if (row === null) return fill(node);
    const searchAll = () => {
      this.everywhere = row;
      app.change({});
    };
    const show = (card) => {
      const actions = element("div.actions", this.zoomButton(card), searchAllButton(card, searchAll));
      fill(node, wholeCard(app, card), actions, neighborCards(app, card, "Nearest neighbours")).scrollTop = 0;
      node.classList.remove("stale");
      app.setFocus(card);
    };
    node.classList.add("stale");
    show(await app.ask("card", { row, everywhere: this.everywhere === row }, signal, (card) => card.cells && !app.focus && show(card)));
  }
}

// On a huge map, neighbours are first sought nearby.
const searchAllButton = ({ exact }, onclick) => exact === false && button("Seek neighbours in all rows", onclick);
