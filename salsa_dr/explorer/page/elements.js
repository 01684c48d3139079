// Small helpers for text and elements. Users' text only ever becomes a text node, never markup.

const byId = (id) => document.getElementById(id);
const counted = (count) => Math.round(count).toLocaleString("en");
const rowsOf = (count) => `${counted(count)} row${count === 1 ? "" : "s"}`;
const rounded = (value) => String(Number(value.toPrecision(4)));
const percent = (part, whole) => `${Number(((100 * part) / whole).toPrecision(3))}%`;
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

// Make an element, as in `element("p.note", "Some text")` or `element("a", { href }, "A link")`.
// Children that are false, null or undefined are left out.
function element(selector, ...contents) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  if (contents[0]?.constructor === Object) {
    const { style, label, ...properties } = contents.shift();
    Object.assign(node, properties);
    Object.assign(node.style, style);
    if (label) node.setAttribute("aria-label", label);
  }
  return fill(node, ...contents);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat().filter((child) => child || child === 0));
  return node;
}

function svg(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

const button = (text, onclick, properties = {}) => element("button", { onclick, ...properties }, text);

// Fill a node anew. If the keyboard was in a child, it goes to the new child of the same name.
function refill(node, ...children) {
  const name = node.contains(document.activeElement) && document.activeElement.name;
  fill(node, ...children);
  if (name) [...node.querySelectorAll("[name]")].find((child) => child.name === name)?.focus();
}

// Return an SVG element as an image that is ready to be drawn on a canvas.
async function imageOf(picture) {
  const image = new Image();
  image.crossOrigin = "anonymous"; // as Bokeh asks for it, which then finds it loaded
  const markup = new XMLSerializer().serializeToString(picture);
  const legal = markup.replace(/[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff\p{Surrogate}]/gu, " "); // in XML
  image.src = `data:image/svg+xml,${encodeURIComponent(legal)}`;
  await image.decode();
  return image;
}

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
