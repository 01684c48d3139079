// A structure as SVG, from the bytes that depiction.py laid out with RDKit.

const ELEMENTS = `* H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge
  As Se Br Kr Rb Sr Y Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy Ho
  Er Tm Yb Lu Hf Ta W Re Os Ir Pt Au Hg Tl Pb Bi Po At Rn Fr Ra Ac Th Pa U Np Pu Am Cm Bk Cf Es Fm Md No
  Lr Rf Db Sg Bh Hs Mt Ds Rg Cn Nh Fl Mc Lv Ts Og`.split(/\s+/);
const ATOM_COLORS = { N: "#0055b3", O: "#c43c00", S: "#8f7400", P: "#a85a00", F: "#007a58", Cl: "#007a58", Br: "#882255", I: "#882255" };
// The last byte of a triple, as `Mark` in depiction.py.
const MARK = { double: 2, triple: 3, wedge: 4, hashedWedge: 5, crossedDouble: 6, dative: 7, radical: 8, isotope: 9, heavyIsotope: 10, andGroup: 11, orGroup: 12 };
const HYDROGEN_FIRST = ["O", "S", "Se", "Te", "F", "Cl", "Br", "I"]; // when alone: H₂O and HCl, but NH₃
const [SUBSCRIPTS, SUPERSCRIPTS] = ["₀₁₂₃₄₅₆₇₈₉", "⁰¹²³⁴⁵⁶⁷⁸⁹"];
const [WIDTH, HEIGHT, MARGIN, LONGEST_BOND] = [220, 140, 14, 21];

function readDrawing(bytes) {
  const [atoms, bonds] = [[], []];
  let at = 1;
  for (; atoms.length < bytes[0]; at += 4) {
    const [x, y, number, state] = bytes.subarray(at, at + 4);
    atoms.push({ x, y, symbol: ELEMENTS[number], hydrogens: state % 16, charge: (state >> 4) - 8, beside: [] });
  }
  for (; at < bytes.length; at += 3) {
    const [index, number, kind] = bytes.subarray(at, at + 3);
    const from = atoms[index];
    if (kind === MARK.radical) from.unpaired = number;
    else if (kind === MARK.isotope) from.mass = number;
    else if (kind === MARK.heavyIsotope) from.mass = number + 256;
    else if (kind === MARK.andGroup) from.group = `&${number}`;
    else if (kind === MARK.orGroup) from.group = `or${number}`;
    else {
      const to = atoms[number];
      bonds.push({ from, to, kind });
      from.beside.push(to);
      to.beside.push(from);
    }
  }
  return { atoms, bonds };
}

// `changed` has the numbers of atoms to mark, such as those in which a neighbour differs.
// A `cropped` picture is only as large as its structure.
function structure(bytes, { changed = [], cropped = false } = {}) {
  const { atoms, bonds } = readDrawing(bytes);
  const [wide, high] = ["x", "y"].map((axis) => Math.max(1, ...atoms.map((atom) => atom[axis])));
  const lengths = bonds.map(({ from, to }) => Math.hypot(to.x - from.x, to.y - from.y)).sort((a, b) => a - b);
  const typical = lengths[lengths.length >> 1] || 100;
  const scale = Math.min((WIDTH - 2 * MARGIN) / wide, (HEIGHT - 1.7 * MARGIN) / high, LONGEST_BOND / typical);
  for (const atom of atoms) {
    atom.x = WIDTH / 2 + (atom.x - wide / 2) * scale;
    atom.y = HEIGHT / 2 - (atom.y - high / 2) * scale;
    atom.labeled = atom.symbol !== "C" || atom.charge || atom.mass || atom.unpaired || !atom.beside.length || isInsideAllene(atom, bonds);
  }
  const unit = typical * scale;
  const size = cropped ? [wide * scale + 3 * MARGIN, high * scale + 2.4 * MARGIN] : [WIDTH, HEIGHT];
  const picture = svg("svg", { viewBox: [(WIDTH - size[0]) / 2, (HEIGHT - size[1]) / 2, ...size].join(" "), role: "img" });
  const ink = { stroke: "#222", fill: "#222", "stroke-width": Math.min(1.1, unit / 10), "stroke-linecap": "round" };
  picture.append(highlight(new Set(Array.from(changed, (n) => atoms[n])), bonds, unit));
  picture.append(svg("path", { ...ink, d: bonds.map((bond) => bondPath(bond, unit)).join("") }));
  picture.append(...atoms.filter((atom) => atom.labeled).map((atom) => atomLabel(atom, 0.66 * unit)));
  for (const { x, y, group } of atoms.filter((atom) => atom.group)) {
    picture.append(svg("text", { x: x + 0.15 * unit, y: y - 0.15 * unit, "font-size": 0.4 * unit, fill: "#666" }, group));
  }
  return picture;
}

function highlight(marked, bonds, unit) {
  const dots = [...marked].map(({ x, y }) => `M${x} ${y}h0`);
  const lines = bonds.filter(({ from, to }) => marked.has(from) && marked.has(to)).map(({ from, to }) => `M${from.x} ${from.y}L${to.x} ${to.y}`);
  return svg("path", { d: [...dots, ...lines].join(""), class: "changed", stroke: "#ffd9a0", "stroke-width": 0.8 * unit, "stroke-linecap": "round" });
}

// Two double bonds in a line would look like one, if the atom between them had no label.
function isInsideAllene(atom, bonds) {
  const doubled = ({ from, to, kind }) => (from === atom || to === atom) && [MARK.double, MARK.crossedDouble].includes(kind);
  return bonds.filter(doubled).length === 2;
}

function bondPath({ from, to, kind }, unit) {
  const length = Math.hypot(to.x - from.x, to.y - from.y) || 1;
  const [dx, dy] = [(to.x - from.x) / length, (to.y - from.y) / length];
  const [start, end] = [from.labeled ? 0.36 * unit : 0, length - (to.labeled ? 0.36 * unit : 0)];
  const point = (along, across) => `${from.x + along * dx - across * dy} ${from.y + along * dy + across * dx}`;
  const line = (across, inset = 0) => `M${point(Math.max(start, inset), across)}L${point(Math.min(end, length - inset), across)}`;
  const gap = 0.17 * unit;
  if (kind === MARK.triple) return line(0) + line(gap) + line(-gap);
  if (kind === MARK.wedge) return `M${point(start, 0)}L${point(end, 0.6 * gap)}L${point(end, -0.6 * gap)}Z`;
  if (kind === MARK.hashedWedge) {
    const rung = (share) => [0.7, -0.7].map((side) => point(start + share * (end - start), side * share * gap));
    return [0.2, 0.4, 0.6, 0.8, 1].map((share) => `M${rung(share).join("L")}`).join("");
  }
  if (kind === MARK.crossedDouble) return [gap, -gap].map((side) => `M${point(start, side / 2)}L${point(end, -side / 2)}`).join("");
  if (kind === MARK.dative) return `${line(0)}M${point(end, 0)}L${point(end - 1.3 * gap, gap / 2)}L${point(end - 1.3 * gap, -gap / 2)}Z`;
  if (kind !== MARK.double) return line(0);
  if (from.beside.length === 1 || to.beside.length === 1) return line(gap / 2) + line(-gap / 2);
  // The second line goes on the side with more neighbours, which in a ring is the inside.
  const sides = [...from.beside, ...to.beside].map((atom) => (atom.y - from.y) * dx - (atom.x - from.x) * dy);
  const leaning = sides.reduce((sum, side) => sum + Math.sign(Math.round((4 * side) / unit)), 0);
  return line(0) + line((leaning || ringSide(from, to, dx, dy)) < 0 ? -gap : gap, 0.13 * unit);
}

// With neighbours on both sides, find the shortest way round from one end of the bond to the other.
function ringSide(from, to, dx, dy) {
  let ways = from.beside.filter((atom) => atom !== to).map((atom) => [atom, atom]);
  const seen = new Set([from]);
  for (let steps = 0; steps < 7; steps++) {
    const [first] = ways.find(([, last]) => last === to) ?? [];
    if (first) return (first.y - from.y) * dx - (first.x - from.x) * dy;
    ways.forEach(([, last]) => seen.add(last));
    ways = ways.flatMap(([first, last]) => last.beside.filter((atom) => !seen.has(atom)).map((atom) => [first, atom]));
  }
  return 1;
}

function atomLabel({ x, y, symbol, hydrogens, charge, mass, unpaired, beside }, size) {
  const spelled = (number, figures) => [...String(number)].map((digit) => figures[digit]).join("");
  const attached = (hydrogens ? "H" : "") + (hydrogens > 1 ? spelled(hydrogens, SUBSCRIPTS) : "");
  const multiple = Math.abs(charge) > 1 ? spelled(Math.abs(charge), SUPERSCRIPTS) : "";
  const sign = (charge ? multiple + (charge > 0 ? "⁺" : "⁻") : "") + "•".repeat(unpaired ?? 0);
  const isotope = mass ? spelled(mass, SUPERSCRIPTS) : "";
  const [right, down] = [(atom) => atom.x - x, (atom) => atom.y - y].map((step) => beside.reduce((sum, atom) => sum + step(atom), 0));
  const look = { "font-size": size, fill: ATOM_COLORS[symbol] ?? "#222", y: y + 0.36 * size };
  const half = (symbol.length > 1 ? 0.5 : 0.37) * size;
  const start = x - half - 0.38 * size * isotope.length; // so that the symbol lies on the atom
  if (!beside.length) {
    const formula = HYDROGEN_FIRST.includes(symbol) && charge >= 0 ? attached + isotope + symbol : isotope + symbol + attached;
    return svg("text", { ...look, x, "text-anchor": "middle" }, formula + sign);
  }
  if (hydrogens && beside.length > 1 && Math.abs(down) > Math.abs(right)) {
    const label = svg("text", { ...look, x: start }, isotope + symbol + sign);
    label.append(svg("tspan", { x: x - half, dy: (down > 0 ? -0.88 : 0.88) * size }, attached));
    return label;
  }
  if (hydrogens && right > 0.3 * size) return svg("text", { ...look, x: x + half, "text-anchor": "end" }, attached + sign + isotope + symbol);
  return svg("text", { ...look, x: start }, isotope + symbol + attached + sign);
}
