// The filters: a histogram for each column, in which to choose a range or hide classes.

const CHART = { width: 200, height: 44 };

class Filters {
  constructor(app) {
    this.app = app;
    this.shown = new Map(); // a filter for each column
    byId("add-filter").onchange = ({ target }) => {
      app.setFilter({ column: target.value });
      target.value = "";
    };
  }

  open() {
    fill(byId("add-filter"), new Option("Add a filter…", ""), columnOptions(this.app.meta.columns));
    for (const column of this.shown.keys()) this.remove(column);
  }

  remove(column) {
    this.shown.get(column).counting.stop();
    this.shown.get(column).node.remove();
    this.shown.delete(column);
  }

  update() {
    const { state, coloring } = this.app;
    // The legend is already the filter of the classes that are coloured.
    const filters = state.filters.filter(({ column, hidden }) => !(hidden && coloring.classes && column === coloring.column.name));
    for (const column of this.shown.keys()) if (!filters.some((filter) => filter.column === column)) this.remove(column);
    filters.forEach((filter, place) => {
      if (!this.shown.has(filter.column)) {
        this.shown.set(filter.column, new ColumnFilter(this.app, filter.column));
        byId("filters").insertBefore(this.shown.get(filter.column).node, byId("filters").children[place]);
      }
      this.shown.get(filter.column).update(filter);
    });
  }
}

class ColumnFilter {
  constructor(app, column) {
    this.app = app;
    this.column = column;
    this.counting = new Task();
    this.body = element("div");
    this.ends = ["low", "high"].map((end) =>
      element("input", { type: "number", step: "any", placeholder: end, label: `${column}: ${end} end`, onchange: () => this.readEnds() }),
    );
    this.range = element("div.range", { hidden: true }, this.ends[0], "to", this.ends[1]);
    this.problem = element("p.problem");
    const drop = () => app.change({ filters: app.state.filters.filter((filter) => filter.column !== column) });
    const heading = element("h3", element("span", column), button("×", drop, { className: "quiet", label: `Remove the filter on ${column}` }));
    this.node = element("section.filter", heading, this.body, this.range, this.problem);
  }

  readEnds() {
    const [low, high] = this.ends.map((input) => (input.value ? input.valueAsNumber : undefined));
    this.app.setFilter({ column: this.column, low, high });
  }

  update(filter) {
    const { app, column } = this;
    const reversed = filter.low > filter.high;
    [filter.low, filter.high].forEach((end, n) => {
      if (filter !== this.filter && this.ends[n] !== document.activeElement) this.ends[n].value = end ?? "";
      this.ends[n].setAttribute("aria-invalid", reversed);
    });
    this.filter = filter;
    this.problem.textContent = reversed ? "The low end is above the high end, so no row passes." : "";
    const request = { column, selection: app.passing, box: app.partialBox(column) };
    this.counting.run([request, filter], async (signal) => {
      const histogram = await app.ask("histogram", request, signal);
      const note = histogram.note && element("p.note", histogram.note);
      this.range.hidden = Boolean(histogram.classes);
      refill(this.body, histogram.classes ? classList(app, column, histogram) : this.chart(histogram), note);
    });
  }

  // Grey bars are all rows, and blue ones those that pass every filter. Drag across them for a range.
  chart({ edges, all, chosen, missing }) {
    const { width, height } = CHART;
    const chart = svg("svg", { viewBox: `0 0 ${width} ${height}`, class: "histogram", role: "img", "aria-label": `Histogram of ${this.column}` });
    const [first, last, most, step] = [edges[0], edges.at(-1), Math.max(1, ...all), width / all.length];
    const bars = (counts) => Array.from(counts, (count, n) => (count ? `M${n * step} ${height}v${-Math.max(1, (height * count) / most)}h${0.88 * step}V${height}z` : "")).join("");
    const brush = svg("rect", { class: "brush", height });
    const showBrush = (low = first, high = last) => {
      const [left, right] = [low, high].map((end) => width * clamp((end - first) / (last - first), 0, 1));
      brush.setAttribute("x", left);
      brush.setAttribute("width", Math.max(0, right - left));
    };
    if (isActive(this.filter)) showBrush(this.filter.low, this.filter.high);
    chart.append(brush, svg("path", { d: bars(all), class: "all" }), svg("path", { d: bars(chosen), class: "chosen" }));
    this.listenForDrags(chart, first, last, showBrush);
    const gaps = missing.all > 0 && `${counted(missing.all)} missing`;
    return [chart, element("div.ticks", [rounded(first), gaps, rounded(last)].map((tick) => element("span", tick)))];
  }

  // A drag past an end of the chart leaves that end open, and a click clears the range.
  listenForDrags(chart, first, last, showBrush) {
    const digits = clamp(2 - Math.floor(Math.log10(last - first)), 0, 100);
    const valueAt = ({ clientX }) => {
      const { left, width } = chart.getBoundingClientRect();
      return Number((first + ((last - first) * (clientX - left)) / width).toFixed(digits));
    };
    chart.onpointerdown = (press) => {
      const endsAt = (event) => [valueAt(press), valueAt(event)].sort((a, b) => a - b);
      chart.setPointerCapture(press.pointerId);
      chart.onpointermove = (event) => showBrush(...endsAt(event));
      chart.onpointerup = (event) => {
        const [low, high] = endsAt(event);
        const range = low < high && { low: low > first ? low : undefined, high: high < last ? high : undefined };
        chart.onpointermove = null;
        document.activeElement.blur();
        this.app.setFilter({ column: this.column, ...range });
      };
    };
  }
}

const isActive = ({ hidden, low, high }) => hidden?.length > 0 || low !== undefined || high !== undefined;
