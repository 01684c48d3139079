// The Plotly figure: density, spots, legend and marks, for the state that viewer.js keeps.

const YELLOW_TO_BLUE = "#ffffff #f5fbc4 #dff2b2 #a9ddb7 #6ac5be #37acc3 #1d8dbe #225ea8 #253494 #081d58".split(" ");
const MARGINS = { l: 58, r: 185, t: 44, b: 48 };
const QUIET = { hoverinfo: "skip", showlegend: false };

// Plotly reads a little HTML in its labels. Names often differ only at the end, so that is kept.
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most >> 1)}…${text.slice(-((most - 1) >> 1))}` : text);
const plain = (text, most = 60) => shortened(text, most).replace(/[&<>$]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const scaleOf = (colours) => colours.map((colour, n) => [n / (colours.length - 1), colour]);

class Figure {
  constructor(rows, state, node) {
    Object.assign(this, { rows, state, node });
    // On a 1-D map, rows are spread upwards by the golden ratio so that each can be reached.
    const values = Float64Array.from(rows.layerOf, (_, row) => (row * 0.6180339887) % 1);
    const onNode = (row) => rows.axes.every(({ values, range, spacing }) => Math.abs((((values[row] - range[0]) / spacing + 0.5) % 1) - 0.5) < 1 / 6);
    this.stacked = Boolean(rows.axes[0].spacing) && rows.where(onNode).length > 0.75 * rows.count;
    this.spread = { name: "", values, range: [-0.04, 1.04] };
  }

  get axes() {
    const axes = this.state.shown.map((n) => this.rows.axes[n]);
    return axes.length > 1 ? axes : [...axes, this.spread];
  }

  get deep() {
    return this.state.shown.length === 3;
  }

  // Show the whole map, with equal units along both axes.
  home() {
    this.ranges = this.axes.map((axis) => [...axis.range]);
    this.revision = (this.revision ?? 0) + 1;
  }

  centreOn(members) {
    const outside = (row) => this.axes.some(({ values }, n) => values[row] < this.ranges[n][0] || values[row] > this.ranges[n][1]);
    if (members.some(outside)) this.home();
  }

  measure() {
    const room = [this.node.clientWidth - MARGINS.l - MARGINS.r, this.node.clientHeight - MARGINS.t - MARGINS.b].map((side) => Math.max(60, side));
    const extents = this.axes.map(({ range }) => range[1] - range[0]);
    const fit = Math.min(...room.map((side, n) => side / extents[n]));
    this.spare = room.map((side, n) => (this.state.shown.length === 2 ? Math.round((side - extents[n] * fit) / 2) : 0));
    this.pixels = room.map((side, n) => side - 2 * this.spare[n]);
    const widest = Math.max(...extents) / (0.6 * Math.min(...room));
    this.perPixel = this.ranges.map(([low, high], n) => (this.deep ? widest : (high - low) / this.pixels[n]));
  }

  visible(row) {
    const { hiddenLayers, hiddenClasses, colours } = this.state;
    const layer = this.rows.layerOf[row];
    return !hiddenLayers.has(layer) && !(hiddenClasses.size && this.coloured(layer) && hiddenClasses.has(colours.places[row]));
  }

  coloured(layer) {
    return Boolean(this.state.colours?.column.layers[layer]);
  }

  gather() {
    const { axes, rows, perPixel, state } = this;
    const bounds = this.ranges.map(([low, high], n) => [low - 15 * perPixel[n], high + 15 * perPixel[n]]);
    const within = (row) => axes.every(({ values }, n) => values[row] >= bounds[n][0] && values[row] <= bounds[n][1]);
    const finest = this.deep ? 7 : 3.5;
    const members = rows.where((row) => within(row) && this.visible(row));
    // Where nearly all rows are on nodes, a stray joins its node until zooming sets it apart.
    const sides = axes.map(({ spacing }, n) => Math.max(finest * perPixel[n], this.stacked && spacing ? Math.min(spacing, 30 * perPixel[n]) : 0));
    const { spots, coarseness } = gatherSpots(rows, members, axes, sides);
    for (const spot of spots) Object.assign(spot, this.coloured(spot.layer) ? state.colours.tally(spot.rows) : {});
    this.spots = spots.sort((a, b) => a.layer - b.layer || b.rows.length - a.rows.length);
    this.largest = Math.max(1, ...spots.map((spot) => spot.rows.length));
    const least = Math.min(9, Math.max(2.5, (0.4 * Math.max(...this.pixels)) / Math.sqrt(spots.length || 1)));
    const crowded = spots.length > 2500 ? 1.5 * Math.max(least, finest * coarseness) : 20;
    const nodeWide = axes[0].spacing && state.shown.length > 1 ? (1.1 * axes[0].spacing) / perPixel[0] : crowded;
    const most = Math.min(this.deep ? 20 : 40, nodeWide);
    this.diameter = diameters(this.largest > 1 ? Math.min(least, most / Math.min(3.5, this.largest ** 0.3)) : least, most, this.largest);
    if (state.colours && !state.colours.span) state.colours.fit(spots.filter((spot) => spot.known).map((spot) => spot.mean), state.limits);
  }

  // Call `paint(spot, colour, diameter, from, to, level)` for each slice, given as shares of a turn.
  eachSlice(paint) {
    const { colours, density } = this.state;
    const { palette, layers } = this.rows;
    for (const spot of this.spots) {
      const [whole, level] = [this.diameter(spot.rows.length), 4 * spot.layer];
      if (!this.coloured(spot.layer)) {
        const alone = layers.length === 1 && !(density && !this.deep);
        if (spot.layer) paint(spot, layers[spot.layer].colour, whole, 0, 1, level, true);
        else if (alone) paint(spot, layers[0].colour, whole, 0, 1, level);
        else paint(spot, layers.length > 1 ? "rgba(90,90,90,0.35)" : "rgba(17,17,17,0.6)", Math.max(2, 0.45 * whole), 0, 1, level);
        continue;
      }
      if (spot.known < spot.rows.length && !(this.deep && spot.known)) paint(spot, MISSING, whole, 0, 1, level);
      if (!spot.known) continue;
      const diameter = this.diameter(spot.known);
      if (spot.layer && this.coloured(0) && !this.deep) paint(spot, "#000", diameter + 2, 0, 1, level + 1);
      const above = level + (diameter > 2 * this.diameter(1) ? 2 : 3); // small spots lie over large ones
      if (!spot.shares) paint(spot, colours.of(spot.mean), diameter, 0, 1, above);
      spot.shares?.reduce((before, count, n) => {
        if (count) paint(spot, colours.of(n, palette), diameter, before / spot.known, (before + count) / spot.known, above);
        return before + count;
      }, 0);
    }
  }

  // One filled outline for each colour is far quicker to draw than a marker for each spot.
  flatTraces() {
    const traces = new Map();
    this.eachSlice((spot, colour, diameter, from, to, level, hollow) => {
      const [at, shape] = [spot.at, spot.shares ? null : boundShape(spot)];
      const name = `${level} ${colour}`;
      const look = hollow ? { line: { color: colour, width: 1.3, simplify: false } } : { fill: "toself", fillcolor: colour, line: { width: 0, simplify: false } };
      if (!traces.has(name)) traces.set(name, { ...QUIET, ...look, mode: "lines", x: [], y: [], meta: { level, colour } });
      const { x, y } = traces.get(name);
      const steps = shape?.corners ?? Math.ceil((to - from) * Math.min(28, 4 + 1.2 * diameter));
      const radius = (shape ? 0.65 : 0.5) * diameter; // corners enclose less than a circle
      if (to - from < 1) x.push(at[0]), y.push(at[1]);
      for (let step = 0; step <= steps; step++) {
        const angle = 2 * Math.PI * ((shape?.turn ?? from) + ((to - from) * step) / steps);
        x.push(at[0] + Math.sin(angle) * radius * this.perPixel[0]);
        y.push(at[1] + Math.cos(angle) * radius * this.perPixel[1]);
      }
      x.push(null), y.push(null);
    });
    return [...traces.values()].sort((a, b) => a.meta.level - b.meta.level);
  }

  // In depth, a stack's classes stand side by side, each as large as its share.
  deepTraces() {
    const trace = () => ({
      type: "scatter3d", mode: "markers", hoverinfo: "none", showlegend: false, x: [], y: [], z: [], meta: [],
      marker: { symbol: [], size: [], color: [], opacity: 1, line: { width: 0 } },
    });
    const [filled, open] = [trace(), trace()];
    this.deepSpots = [[], []];
    this.eachSlice((spot, colour, diameter, from, to, level, hollow) => {
      const { x, y, z, marker } = hollow ? open : filled;
      const [angle, reach] = [Math.PI * (from + to), 0.8 * diameter * this.perPixel[0] * (1 - to + from)];
      [x, y, z].forEach((values, n) => values.push(spot.at[n] + reach * (n ? Math.cos(angle) : Math.sin(angle))));
      marker.size.push(Math.max(2.5, 0.75 * diameter * Math.sqrt(to - from)));
      marker.color.push(colour);
      marker.symbol.push(hollow ? "circle-open" : !spot.shares && boundShape(spot) ? "diamond" : "circle");
      this.deepSpots[+Boolean(hollow)].push(spot);
    });
    return [filled, open];
  }

  bar(title, lower) {
    const both = this.state.density && this.state.colours && !this.state.colours.classes;
    return {
      title: { text: plain(title), side: "right" }, thickness: 13, outlinewidth: 0.5, x: 1.01, xanchor: "left",
      len: both ? 0.36 : 0.45, y: lower ? 0 : 1, yanchor: lower ? "bottom" : "top", ypad: 0,
    };
  }

  densityTrace() {
    const shown = this.state.shown.slice(0, 2);
    const { unit, top, levels } = this.rows.densities[[...shown].sort().join()];
    const rowsAt = (level) => top * (level / 255) ** 2;
    let z = [levels, levels];
    if (shown.length === 2) z = shown[0] > shown[1] ? levels : levels.map((_, j) => levels.map((column) => column[j]));
    const [x, y] = [z[0].length, z.length].map((count, n) => {
      const [low, high] = this.axes[n].range;
      return Array.from({ length: count }, (_, bin) => low + ((bin + 0.5) * (high - low)) / count);
    });
    const backdrop = this.state.colours || this.rows.layers.length > 1;
    const colorscale = backdrop ? [[0, "#fff"], [0.1, "#f6f6f6"], [0.4, "#dcdcdc"], [1, "#a8a8a8"]] : scaleOf(YELLOW_TO_BLUE);
    const look = { ...QUIET, x, y, colorscale, colorbar: this.bar(`all ${unit}`, true) };
    z = z.map((line) => line.map(rowsAt));
    if (!this.deep) return { ...look, type: "heatmap", z, zmin: 0, zmax: top, zsmooth: "fast" };
    const coarse = (values) => values.filter((_, n) => n % 4 === 2);
    const surfacecolor = coarse(z).map(coarse);
    const floor = surfacecolor.map((line) => line.map(() => 0.997 * this.axes[2].range[0] + 0.003 * this.axes[2].range[1]));
    const still = { highlight: false };
    return {
      ...look, type: "surface", x: coarse(x), y: coarse(y), z: floor, surfacecolor, cmin: 0, cmax: top,
      lighting: { ambient: 1, diffuse: 0, specular: 0, fresnel: 0 }, contours: { x: still, y: still, z: still },
    };
  }

  // Traces without points, for the legend and the colour bar.
  keyTraces() {
    const { colours, hiddenClasses, hiddenLayers } = this.state;
    const { layers, palette } = this.rows;
    const blank = { mode: "markers", x: [null], y: [null], hoverinfo: "skip", ...(this.deep && { type: "scatter3d", z: [null] }) };
    const key = (group, name, marker, meta, hidden) => ({
      ...blank, name, marker: { size: 10, ...marker }, meta, visible: hidden ? "legendonly" : true, showlegend: true,
      legendgroup: meta?.kind ?? "sizes", legendgrouptitle: { text: `<b>${plain(group, 20)}</b>` },
    });
    const keys = [];
    if (colours) {
      const members = this.rows.where((row) => this.coloured(this.rows.layerOf[row]));
      const { known, shares } = colours.tally(members);
      const entry = (word, count, place) =>
        key(colours.column.name, `${plain(word, 16)} (${counted(count)})`, { color: colours.of(place, palette) }, { kind: "class", place: String(place) }, hiddenClasses.has(place));
      shares?.forEach((count, n) => count && keys.push(entry(colours.classes[n] ?? "other", count, n)));
      if (known < members.length) keys.push(entry("missing", members.length - known, NaN));
      if (!shares) keys.push({ ...blank, showlegend: false, marker: this.scaleMarker() });
    }
    if (layers.length > 1) {
      layers.forEach(({ name, colour }, n) => {
        const ring = { color: "#999", line: { color: "#000", width: n && this.coloured(0) ? 1.5 : 0 } };
        const bare = n ? { color: colour, symbol: "circle-open" } : { color: "#bbb", size: 5 };
        const marker = this.coloured(n) ? ring : bare;
        keys.push(key("layers", plain(name, 16), marker, { kind: "layer", place: String(n) }, hiddenLayers.has(n)));
      });
    }
    const sized = colours || layers.length > 1 || !this.state.density;
    // Plotly draws no marker in a legend wider than 16 pixels.
    const fitting = [1, 10, 100, 1e3, 1e4].flatMap((unit) => [unit, 2 * unit, 5 * unit]).filter((count) => count <= this.largest && this.diameter(count) <= 16);
    const counts = [...new Set([1, fitting[fitting.length >> 1], fitting.at(-1)])];
    if (sized && counts.length > 1 && fitting.length && !this.deep) {
      keys.push(...counts.map((count) => key("rows in a spot", counted(count), { color: "#999", size: this.diameter(count) })));
    }
    return keys;
  }

  scaleMarker() {
    const { column, log, span } = this.state.colours;
    const mean = this.largest > 1 ? ` (${log ? "geometric " : ""}mean)` : "";
    const colorbar = { ...this.bar(shortened(column.name, 30) + mean), len: this.state.density ? 0.58 : 0.8 };
    if (log) {
      const decades = Array.from({ length: Math.ceil(span[1]) - Math.floor(span[0]) + 1 }, (_, n) => Math.floor(span[0]) + n);
      const factors = span[1] - span[0] > 2.5 ? [1] : span[1] - span[0] > 0.7 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 5, 6, 7, 8, 9];
      const ticks = decades.flatMap((decade) => factors.map((factor) => factor * 10 ** decade));
      Object.assign(colorbar, { tickvals: ticks.map(Math.log10), ticktext: ticks.map(rounded) });
    }
    return { color: [span[0]], cmin: span[0], cmax: span[1], colorscale: scaleOf(VIRIDIS.map((hex) => `#${hex}`)), showscale: true, colorbar };
  }

  // Rings around the rows that were found or clicked, and the outline of the region.
  markTraces() {
    const { marked, region } = this.state;
    const places = new Map(marked.map((row) => this.axes.map(({ values }) => values[row])).map((at) => [at.map((value, n) => Math.round(value / this.perPixel[n] / 6)).join(), at]));
    const [x, y, z] = [0, 1, 2].map((n) => [...places.values()].slice(0, 1000).map((at) => at[n]));
    const marker = { symbol: "circle-open", size: this.deep ? 12 : 22, color: "#d1005d", line: { width: 2.5 } };
    const rings = { ...QUIET, mode: "markers", x, y, marker, ...(this.deep && { type: "scatter3d", z }) };
    const closed = region.flatMap((polygon) => [...polygon, polygon[0], [null, null]]);
    const outline = { ...QUIET, mode: "lines", x: closed.map((at) => at[0]), y: closed.map((at) => at[1]), line: { color: "#d1005d", width: 2 } };
    // Plotly's lasso needs a trace with markers, though which rows it takes is for selection.js to say.
    const bait = { ...QUIET, mode: "markers", x: [this.ranges[0][0]], y: [this.ranges[1][0]], marker: { opacity: 0, size: 1 } };
    return this.deep ? [rings] : [rings, outline, bait];
  }

  layout() {
    const { layers, title } = this.rows;
    const sample = layers[0].held < layers[0].total ? ` (spots: a sample of ${counted(layers[0].held)})` : "";
    const axis = (n) => ({
      title: { text: this.axes[n].name }, range: [...this.ranges[n]], zeroline: false, showgrid: this.deep, nticks: 7,
      showline: true, mirror: true, linecolor: "#555", ticks: "outside", automargin: false,
    });
    const [sideways, upwards] = this.deep ? [0, 0] : this.spare;
    const scaled = this.state.colours && !this.state.colours.classes;
    const layout = {
      width: this.node.clientWidth, height: this.node.clientHeight, font: { family: "system-ui, Helvetica, Arial, sans-serif", size: 12, color: "#1c2430" },
      title: { text: plain(title + sample, 100), font: { size: 15 }, xref: "paper", yref: "paper", y: 1, yanchor: "bottom", pad: { b: 12 } },
      margin: { l: MARGINS.l + sideways, r: MARGINS.r + sideways, t: MARGINS.t + upwards, b: MARGINS.b + upwards, autoexpand: false },
      legend: { x: 1 + (scaled ? 80 : 8) / this.pixels[0], y: 1, xanchor: "left", groupclick: "toggleitem", itemdoubleclick: false, tracegroupgap: 6, itemwidth: 30, font: { size: 11 }, bgcolor: "rgba(0,0,0,0)", maxheight: scaled ? 1 : 0.53 },
    };
    if (this.deep) {
      const scene = { xaxis: axis(0), yaxis: axis(1), zaxis: axis(2), aspectmode: "manual", dragmode: "turntable", uirevision: this.revision };
      const extents = this.ranges.map(([low, high]) => high - low);
      const [x, y, z] = extents.map((extent) => extent / Math.max(...extents));
      for (const name of ["xaxis", "yaxis", "zaxis"]) scene[name].showspikes = false;
      return { ...layout, scene: { ...scene, aspectratio: { x, y, z }, camera: { eye: { x: 1.55, y: -1.35, z: 0.9 }, center: { x: 0, y: 0, z: -0.12 } } } };
    }
    const line = this.state.shown.length === 1;
    const yaxis = { ...axis(1), ...(line && { title: { text: "rows are spread upwards, to part them" }, showticklabels: false, ticks: "", fixedrange: true }) };
    const dragmode = this.state.tool === "pan" ? "pan" : line || this.state.tool === "box" ? "select" : "lasso";
    return { ...layout, xaxis: axis(0), yaxis, dragmode, selectdirection: line ? "h" : "any", hovermode: false, selections: [] };
  }

  async draw() {
    this.measure();
    this.gather();
    const density = this.state.density ? [this.densityTrace()] : [];
    const spots = this.deep ? [...this.deepTraces(), ...density] : [...density, ...this.flatTraces()];
    const config = {
      scrollZoom: true, doubleClick: false, displaylogo: false, showTips: false, modeBarButtons: [["toImage"]],
      toImageButtonOptions: { filename: "map", scale: 3 },
    };
    await Plotly.react(this.node, [...spots, ...this.markTraces(), ...this.keyTraces()], this.layout(), config);
  }

  // Return where a point of the map is in the window.
  onScreen(at) {
    const { left, bottom, width, height } = this.node.querySelector(".nsewdrag").getBoundingClientRect();
    const [x, y] = this.ranges.map(([low, high], n) => (at[n] - low) / (high - low));
    return [left + x * width, bottom - y * height];
  }

  // Return the spot under the pointer. Of several, it is the one whose centre is nearest.
  spotAt({ clientX, clientY }) {
    const [left, bottom] = this.onScreen(this.ranges.map(([low]) => low));
    let [nearest, least] = [null, Infinity];
    for (const spot of this.spots) {
      const [x, y] = spot.at.map((value, n) => (value - this.ranges[n][0]) / this.perPixel[n]);
      const distance = Math.hypot(left + x - clientX, bottom - y - clientY);
      if (distance < this.diameter(spot.rows.length) / 2 + 4 && distance <= least) [nearest, least] = [spot, distance];
    }
    if (!nearest) return [];
    // Layers that are stacked at one place are reached together.
    const close = (spot) => spot.layer !== nearest.layer && spot.at.every((value, n) => Math.abs(value - nearest.at[n]) < 3 * this.perPixel[n]);
    return this.spots.filter((spot) => spot === nearest || close(spot)).reverse().flatMap((spot) => spot.rows);
  }
}
