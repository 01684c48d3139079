// The classes of a column with their counts, each of which can be hidden or shown alone.

const isWholeNumber = (word) => /^-?\d+$/.test(word);

function swatch(color, hollow) {
  return element("span.swatch", { style: hollow ? { border: `2px solid ${color}` } : { background: color } });
}

// One line of a legend. `entry` has a `code`, a `name`, a `swatch`, and a `count` of `total` rows.
// `hide` is given the codes that are to be hidden.
function toggleLine(entry, entries, hidden, hide) {
  const { code, name, count, total } = entry;
  const shown = !hidden.includes(code);
  const others = entries.map((one) => one.code).filter((one) => one !== code);
  const alone = shown && others.every((one) => hidden.includes(one));
  const toggle = element(
    "button.toggle",
    { name: `toggle ${code}`, title: shown ? "Hide" : "Show", onclick: () => hide(shown ? [...hidden, code] : hidden.filter((one) => one !== code)) },
    entry.swatch,
    element("span.name", name),
    element("span.count", count === total || !shown ? counted(total) : `${counted(count)} of ${counted(total)}`),
  );
  toggle.setAttribute("aria-pressed", shown);
  const only = button(alone ? "all" : "only", () => hide(alone ? [] : others), {
    className: "only",
    name: `only ${code}`,
    label: alone ? "Show all" : `Show only ${name}`,
  });
  return element("li", toggle, entries.length > 1 && only);
}

function toggleList(entries, hidden, hide) {
  return element("ul.toggles", entries.map((entry) => toggleLine(entry, entries, hidden, hide)));
}

// `histogram` is a source's answer. Without a `coloring`, each class gets a bar for its count.
function classList(app, column, histogram, coloring) {
  const { classes, all, chosen, missing } = histogram;
  const most = Math.max(...all, missing.all);
  const entry = (code, name, count, total) => {
    const isMissing = code === MISSING_CLASS;
    const bar = element("span.bar", element("span", { style: { width: `${100 * Math.sqrt(count / most)}%` } }));
    return { code, name, count, total, swatch: coloring ? swatch(coloring.colorOf(isMissing ? MISSING_PAINT : code), isMissing) : bar };
  };
  const entries = [
    ...Array.from(all, (total, code) => entry(code, classes[code] ?? "other", chosen[code], total)),
    entry(MISSING_CLASS, "missing", missing.chosen, missing.all),
  ];
  const hidden = app.state.filters.find((filter) => filter.column === column)?.hidden ?? [];
  return toggleList(entries.filter(({ total }) => total), hidden, (codes) => app.setFilter({ column, hidden: codes }));
}
