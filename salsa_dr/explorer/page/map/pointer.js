// What the pointer and the keys do on the map, beside Bokeh's gestures: hover, click, turn and step.

const CLICK_SLACK = 5; // in pixels; Bokeh takes a longer move for a drag
const TURN_PER_PIXEL = 0.008;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const ZOOM_KEYS = { "+": 0.5, "=": 0.5, "-": 2 };

class Pointer {
  constructor(app) {
    this.app = app;
    this.hovering = new Task();
    const { node } = app.map.plot;
    node.addEventListener("pointerdown", (event) => this.press(event), true);
    node.addEventListener("pointermove", (event) => (this.pressed ? this.drag(event) : this.hover(event)), true);
    addEventListener("pointerup", (event) => this.release(event), true);
    for (const kind of ["pointerleave", "wheel"]) node.addEventListener(kind, () => this.hideTip(), { passive: true, capture: kind === "wheel" });
    node.addEventListener("keydown", (event) => this.key(event));
    byId("zoom-in").onclick = () => this.zoom(0.5);
    byId("zoom-out").onclick = () => this.zoom(2);
  }

  spotUnder(event) {
    return this.app.map.spotAt(this.app.map.plot.pixelAt(event));
  }

  press(event) {
    if (event.button) return;
    this.pressed = { x: event.clientX, y: event.clientY, turn: this.app.state.turn };
    this.hideTip();
  }

  drag({ clientX, clientY }) {
    const { x, y, turn } = this.pressed;
    this.pressed.dragged ||= Math.hypot(clientX - x, clientY - y) > CLICK_SLACK;
    if (this.pressed.dragged) this.turn(turn, clientX - x, clientY - y);
  }

  turn([around, up], across, down) {
    if (this.app.state.axes.length < 3) return;
    this.app.change({ turn: [around + TURN_PER_PIXEL * across, clamp(up + TURN_PER_PIXEL * down, -1.55, 1.55)] });
  }

  release(event) {
    const clicked = this.pressed && !this.pressed.dragged;
    this.pressed = null;
    const spot = clicked && this.spotUnder(event);
    if (!spot) return;
    if (spot.rows.length === 1) this.app.change({ card: spot.rows[0] });
    else this.app.panel.showSpot(spot);
  }

  key(event) {
    const { app } = this;
    const [across, up] = ARROWS[event.key] ?? [];
    const { box } = app.map.plot.viewport;
    const [x, y] = [(across * (box[2] - box[0])) / 5, (up * (box[3] - box[1])) / 5];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in ZOOM_KEYS) this.zoom(ZOOM_KEYS[event.key]);
    else if (across === undefined) return;
    else if (app.state.axes.length === 3) this.turn(app.state.turn, 20 * across, -20 * up);
    else app.change({ box: [box[0] + x, box[1] + y, box[2] + x, box[3] + y] });
    event.preventDefault();
  }

  zoom(factor) {
    const { box } = this.app.map.plot.viewport;
    this.app.change({ box: boxAt(middleOf(box), factor * (box[2] - box[0]), factor * (box[3] - box[1])) });
  }

  hideTip() {
    this.hovering.stop();
    byId("tip").hidden = true;
  }

  hover(event) {
    const { app } = this;
    const spot = this.spotUnder(event);
    if (!spot) return this.hideTip();
    this.at = event;
    this.placeTip();
    const request = { rows: spot.rows.slice(0, 2), columns: app.briefColumns, drawings: true };
    this.hovering.run([request, spot.count, spot.x, spot.y], async (signal) => {
      await pause(25, signal); // the pointer may only be passing
      const { rows } = request.rows.length ? await app.ask("rows", request, signal) : { rows: [] };
      const lines = spot.rows.length === 1 ? [] : [`${rowsOf(spot.count)} here. Click to list them.`, ...this.describe(spot)];
      fill(byId("tip"), lines.length > 0 && element("p", lines.join("\n")), rows.map((row) => briefCard(app, row))).hidden = false;
      this.placeTip();
    });
  }

  describe({ shares, mean, above, below, summarized }) {
    const { coloring, meta } = this.app;
    const ofLayers = meta.layers.flatMap(({ name }, n) => (n && shares.has(FIRST_LAYER_PAINT + n) ? `${name}: ${counted(shares.get(FIRST_LAYER_PAINT + n))}` : []));
    if (!coloring.column || (summarized && coloring.classes)) return ofLayers;
    const counts = Array.from({ length: MISSING_PAINT }, (_, paint) => shares.get(paint) ?? 0);
    return [...ofLayers, ...coloring.describe({ counts, missing: shares.get(MISSING_PAINT), mean, above, below })];
  }

  placeTip() {
    const tip = byId("tip");
    const { clientX, clientY } = this.at;
    const fits = clientX + 18 + tip.offsetWidth < innerWidth;
    tip.style.left = `${Math.max(0, fits ? clientX + 18 : clientX - 18 - tip.offsetWidth)}px`;
    tip.style.top = `${Math.max(0, Math.min(clientY + 12, innerHeight - tip.offsetHeight - 4))}px`;
  }
}
