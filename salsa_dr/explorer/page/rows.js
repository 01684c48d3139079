// The page's rows, unpacked from the parts that contents.py wrote. Users' text is only ever text.
"use strict";

const byId = (id) => document.getElementById(id);
const counted = (count) => Math.round(count).toLocaleString("en");
const rowsOf = (count) => `${counted(count)} row${count === 1 ? "" : "s"}`;
const rounded = (value) => String(Number(value.toPrecision(4)));

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

async function unpack(name) {
  const text = byId(`part-${name}`).textContent;
  let bytes = Uint8Array.fromBase64?.(text);
  if (!bytes) {
    const raw = atob(text);
    bytes = new Uint8Array(raw.length);
    for (let n = 0; n < raw.length; n++) bytes[n] = raw.charCodeAt(n);
  }
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).arrayBuffer();
}

const unpackJson = async (name) => JSON.parse(new TextDecoder().decode(await unpack(name)));

class Rows {
  static async open() {
    const rows = new Rows();
    const drawn = byId("part-drawings") && unpack("drawings");
    const parts = [unpackJson("about"), unpackJson("densities"), unpack("coordinates"), drawn];
    const [about, densities, coordinates, drawings] = await Promise.all(parts);
    Object.assign(rows, about, { densities });
    const count = (rows.count = about.layers.reduce((sum, layer) => sum + layer.held, 0));
    rows.axes.forEach((axis, n) => (axis.values = new Float64Array(coordinates, 8 * n * count, count)));
    rows.layerOf = new Uint8Array(count);
    about.layers.reduce((start, layer, n) => (rows.layerOf.fill(n, start), start + layer.held), 0);
    if (drawings) {
      rows.starts = new Uint32Array(count + 1);
      new Uint16Array(drawings, 0, count).forEach((size, n) => (rows.starts[n + 1] = rows.starts[n] + size));
      rows.drawings = new Uint8Array(drawings, 2 * count);
    }
    await Promise.all(["id", "smiles", ...about.hover].map((name) => rows.load(name)));
    return rows;
  }

  column(name) {
    return this.columns.find((column) => column.name === name);
  }

  // A column is unpacked on first use. Its `values` are class numbers or numbers, NaN if missing.
  // `relations` is above 0 where the truth lies above the number, and below 0 where it lies below.
  async load(name) {
    const column = this.column(name);
    if (!column || column.cells) return column;
    const { cells, classes, blanks, numbers, censored, relations, shown, problem } = await unpackJson(`column-${this.columns.indexOf(column)}`);
    const codes = new Map([...(blanks ?? []).map((word) => [word, NaN]), ...(classes ?? []).map((word, n) => [word, n])]);
    const values = new Float64Array(cells.length);
    for (let row = 0; row < cells.length; row++) {
      if (classes) values[row] = codes.get(cells[row]) ?? classes.length;
      else values[row] = numbers ? (numbers[row] ?? NaN) : cells[row] === "" ? NaN : +cells[row];
    }
    return Object.assign(column, { cells, classes, values, censored, relations, shown, problem });
  }

  where(test) {
    const found = [];
    for (let row = 0; row < this.count; row++) if (test(row)) found.push(row);
    return found;
  }

  drawing(row) {
    return this.drawings?.subarray(this.starts[row], this.starts[row + 1]);
  }

  get sampled() {
    return this.layers.some((layer) => layer.held < layer.total);
  }
}
