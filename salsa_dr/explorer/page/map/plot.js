// The Bokeh plot: its axes, its gestures, and a glyph for each kind of shape. Only this file knows Bokeh.

const MARGINS = { left: 26, bottom: 26 };
const INK = "#1c2430";

// Bokeh takes a button that is held for 0.3 s as a long press, and then ignores the drag that follows.
Bokeh.require("core/ui_gestures").UIGestures.press_threshold = 2 ** 30;

const field = (name, units) => ({ field: name, ...(units && { units }) });
const PLACE = { x: field("x"), y: field("y") };
const ENDS = { x0: field("x0"), y0: field("y0"), x1: field("x1"), y1: field("y1") };

// From the back to the front: each kind of shape, the glyph that draws it, and that glyph's look.
const SHAPES = {
  cage: ["Segment", { ...ENDS, line_color: "#c5ccd6" }],
  image: ["ImageRGBA", { ...PLACE, image: field("image"), dw: field("width"), dh: field("height") }],
  leaders: ["Segment", { ...ENDS, line_color: "#7c8796" }],
  slices: ["AnnularWedge", {
    ...PLACE,
    inner_radius: field("inner", "screen"),
    outer_radius: field("outer", "screen"),
    start_angle: field("from"),
    end_angle: field("to"),
    fill_color: field("color"),
    line_color: null,
  }],
  bounds: ["Scatter", { ...PLACE, marker: field("marker"), size: field("size"), fill_color: field("color"), line_color: null }],
  region: ["Patches", {
    xs: field("xs"),
    ys: field("ys"),
    fill_color: ACCENT_COLOR,
    fill_alpha: 0.02,
    line_color: ACCENT_COLOR,
    line_width: 2,
    line_join: "round",
  }],
  tiles: ["ImageURL", { ...PLACE, url: field("url"), w: field("width", "screen"), h: field("height", "screen"), anchor: "center" }],
  names: ["Text", {
    ...PLACE,
    text: field("text"),
    anchor: "center",
    padding: [5, 3],
    border_radius: 4,
    background_fill_color: "#fff",
    background_fill_alpha: 0.85,
    text_color: INK,
    text_font_size: "12px",
    text_font_style: "bold",
  }],
  lit: ["Scatter", {
    ...PLACE,
    marker: field("marker"),
    size: field("size"),
    fill_color: field("fill"),
    line_color: field("color"),
    line_width: field("width"),
  }],
};

class Plot {
  // `events` has `moved(box)`, and `outlined(polygon, adding)` for the lasso and the box.
  constructor(node, events) {
    this.node = node;
    this.events = events;
    this.tools = {
      pan: new Bokeh.PanTool(),
      lasso: new Bokeh.LassoSelectTool({ continuous: false, renderers: [] }),
      box: new Bokeh.BoxSelectTool({ renderers: [] }),
    };
    this.wheel = new Bokeh.WheelZoomTool({ zoom_on_axis: false, speed: 1 / 450 });
    this.plot = new Bokeh.Plot({
      x_range: new Bokeh.Range1d(),
      y_range: new Bokeh.Range1d(),
      toolbar: new Bokeh.Toolbar({ tools: [...Object.values(this.tools), this.wheel], active_scroll: this.wheel }),
      toolbar_location: null,
      context_menu: null,
      outline_line_color: null,
      lod_threshold: null,
      min_border: 0,
      min_border_left: MARGINS.left,
      min_border_bottom: MARGINS.bottom,
    });
    this.axes = ["below", "left"].map((side) => this.addAxis(side));
    this.sources = Object.fromEntries(Object.keys(SHAPES).map((kind) => [kind, this.addGlyph(kind)]));
    this.listen();
  }

  addAxis(side) {
    const axis = new Bokeh.LinearAxis({
      major_label_orientation: "parallel",
      major_label_text_color: "#7c8796",
      major_label_text_font_size: "10px",
      major_label_standoff: 3,
      axis_line_color: "#e1e6ed",
      major_tick_line_color: "#c5ccd6",
      major_tick_in: 0,
      major_tick_out: 4,
      minor_tick_line_color: null,
    });
    this.plot.add_layout(axis, side);
    return axis;
  }

  addGlyph(kind) {
    const [glyph, look] = SHAPES[kind];
    const source = new Bokeh.ColumnDataSource({ data: columnsOf(kind, []) });
    this.plot.add_glyph(new Bokeh[glyph](look), source);
    return source;
  }

  listen() {
    for (const range of [this.plot.x_range, this.plot.y_range]) {
      range.change.connect(() => this.steering || this.events.moved());
    }
    this.node.addEventListener("pointerdown", ({ shiftKey }) => (this.adding = shiftKey), true);
    this.plot.on_event("selectiongeometry", {
      execute: ({ geometry, final }) => {
        const { type, x, y, x0, y0, x1, y1 } = geometry;
        const polygon = type === "rect" ? cornersOf([x0, y0, x1, y1]) : Array.from(x, (one, n) => [one, y[n]]);
        if (final && polygon.length > 2) this.events.outlined(polygon, this.adding);
      },
    });
  }

  async open() {
    this.resize();
    this.view = await Bokeh.Plotting.show(this.plot, this.node);
    this.view.canvas_view.events_el.style.outline = "none"; // which every click would bring
  }

  resize() {
    this.width = Math.max(60, this.node.clientWidth - MARGINS.left);
    this.height = Math.max(60, this.node.clientHeight - MARGINS.bottom);
    this.plot.setv({ frame_width: this.width, frame_height: this.height });
  }

  get viewport() {
    const { x_range: x, y_range: y } = this.plot;
    return new Viewport([x.start, y.start, x.end, y.end], this.width, this.height);
  }

  // Show a box, with equal units along both axes unless the map is a line. `whole` is the map's box.
  steer(box, whole, isLine) {
    const stepFor = ([left, bottom, right, top]) => Math.max((right - left) / this.width, isLine ? 0 : (top - bottom) / this.height);
    const [closest, farthest] = [1e-6 * stepFor(whole), 4 * stepFor(whole)];
    const step = clamp(stepFor(box), closest, farthest);
    const [left, bottom, right, top] = boxAt(middleOf(box), step * this.width, step * this.height);
    const limits = (pixels) => ({ min_interval: closest * pixels, max_interval: farthest * pixels });
    this.steering = true;
    this.plot.x_range.setv({ start: left, end: right, ...limits(this.width) });
    this.plot.y_range.setv(isLine ? { start: -0.04, end: 1.04, min_interval: null, max_interval: null } : { start: bottom, end: top, ...limits(this.height) });
    this.steering = false;
  }

  // Choose what dragging does: "pan", "lasso" or "box". With three axes it is left to the caller.
  configure(tool, nAxes) {
    for (const [name, one] of Object.entries(this.tools)) if (name !== tool || nAxes === 3) one.active = false;
    if (nAxes < 3) this.tools[tool].active = true;
    for (const one of [this.tools.pan, this.tools.box, this.wheel]) one.dimensions = nAxes === 1 ? "width" : "both";
    this.axes[0].visible = nAxes < 3;
    this.axes[1].visible = nAxes === 2;
  }

  // Replace all the shapes of a kind. Each is an object with the fields that `SHAPES` names.
  draw(kind, shapes) {
    if (shapes.length || this.sources[kind].length) this.sources[kind].data = columnsOf(kind, shapes);
  }

  drawImage(pixels, { box, width, height }) {
    const { ndarray } = Bokeh.require("core/util/ndarray");
    const image = pixels && ndarray(pixels.buffer, { dtype: "uint32", shape: [height, width] });
    this.draw("image", image ? [{ image, x: box[0], y: box[1], width: box[2] - box[0], height: box[3] - box[1] }] : []);
  }

  // Return the pixel under a pointer, as `Viewport` counts them; and the reverse.
  pixelAt({ clientX, clientY }) {
    const { left, top } = this.node.getBoundingClientRect();
    const frame = this.view.frame.bbox;
    return [clientX - left - frame.left, top + frame.bottom - clientY];
  }

  onScreen(x, y) {
    const [across, up] = this.viewport.toPixel(x, y);
    const [left, bottom] = this.pixelAt({ clientX: 0, clientY: 0 });
    return [across - left, bottom - up];
  }

  // Return a canvas with what is on the screen.
  picture() {
    return this.view.export("png").canvas;
  }
}

function columnsOf(kind, shapes) {
  const names = Object.values(SHAPES[kind][1]).flatMap((value) => value?.field ?? []);
  return Object.fromEntries(names.map((name) => [name, shapes.map((shape) => shape[name])]));
}
