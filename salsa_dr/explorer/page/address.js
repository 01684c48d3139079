// The state of the page, and its copy in the address after the #, so that a link or a reload keeps the view.

const LONGEST_ADDRESS_PART = 20_000; // a longer one, such as a long list of ids, is left out

function firstState(meta, map) {
  const { colour } = meta;
  const scaled = colour && (colour.log || colour.limits?.some((end) => end !== null));
  return {
    map,
    axes: meta.shown,
    box: null, // in view; null for the whole map
    turn: FIRST_TURN,
    color: colour && { column: colour.column, ...(scaled && { log: colour.log, limits: colour.limits, numbers: true }) },
    hiddenLayers: [],
    filters: [],
    region: null,
    find: null,
    card: null, // the number of a row
    tab: "region",
    tool: "pan",
    names: true,
    structures: true,
  };
}

// An address may have been edited, or be that of another map. These say which of its parts can be used.
function addressChecks(meta) {
  const listOf = (test, least = 0, most = Infinity) => (list) => Array.isArray(list) && list.length >= least && list.length <= most && list.every(test);
  const numbers = (count) => listOf(Number.isFinite, count, count);
  const optional = (test, value) => value === undefined || test(value);
  const isColumn = (name) => meta.columns.some((column) => column.name === name);
  const areAxes = (most) => listOf((number, n, all) => all.indexOf(number) === n && meta.axes.some((axis) => axis.number === number), 1, most);
  const rowCount = sum(meta.layers.map(({ held, total }) => held ?? total));
  return {
    axes: areAxes(3),
    box: (box) => numbers(4)(box) && box[0] < box[2] && box[1] < box[3],
    turn: numbers(2),
    color: (color) => color === null || (isColumn(color.column) && optional(listOf((end) => end === null || Number.isFinite(end), 2, 2), color.limits)),
    hiddenLayers: listOf(Number.isInteger),
    filters: listOf((one) => isColumn(one?.column) && optional(listOf(Number.isInteger), one.hidden) && [one.low, one.high].every((end) => optional(Number.isFinite, end))),
    region: (region) => areAxes(2)(region?.axes) && listOf(listOf(numbers(region.axes.length), region.axes.length + 1), 1)(region.polygons),
    find: (find) => typeof find?.text === "string" && Object.hasOwn(SEARCH_HINTS, find.kind),
    card: (row) => Number.isInteger(row) && row >= 0 && row < rowCount,
    tab: (tab) => Object.hasOwn(TAB_NAMES, tab),
    names: (shown) => shown === false,
    structures: (shown) => shown === false,
  };
}

// Return the parts of the address, unchecked.
function readAddress() {
  const parse = ([name, text]) => {
    try {
      return [[name, JSON.parse(text)]];
    } catch {
      return [];
    }
  };
  return Object.fromEntries([...new URLSearchParams(location.hash.slice(1))].flatMap(parse));
}

function stateFrom(parts, meta) {
  const usable = Object.entries(addressChecks(meta)).filter(([name, check]) => name in parts && check(parts[name]));
  return { ...firstState(meta, parts.map), ...Object.fromEntries(usable.map(([name]) => [name, parts[name]])) };
}

// `asNewPage` lets the browser's Back button return to the address before.
function writeAddress(state, meta, asNewPage) {
  if (location.protocol === "about:") return; // a notebook's frame has no address
  const first = { ...firstState(meta), tool: state.tool };
  const changed = Object.entries(state).filter(([name, value]) => !same(value, first[name]));
  const readable = (value) => encodeURIComponent(JSON.stringify(value)).replace(/%(2C|3A|5B|5D)/g, decodeURIComponent);
  const parts = changed.map(([name, value]) => `${name}=${readable(value)}`).filter((part) => part.length < LONGEST_ADDRESS_PART);
  history[asNewPage ? "pushState" : "replaceState"](null, "", `#${parts.join("&")}`);
}
