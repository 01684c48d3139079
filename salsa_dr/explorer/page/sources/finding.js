// Finding rows in an offline page: by id, by a list of ids, by a SMILES as written, or by part of an id.

const MOST_NAMED = 20; // of the ids that were not found

// The pieces of a list: its lines, then its fields, then its words. The last two mind quotes.
const LIST_PIECES = [/[^\r\n]+/g, /("[^"]*"|[^,;\t])+/g, /("[^"]*"|\S)+/g];

// Split a text into ids. An id may hold separators, so a piece is split further only if it is no id.
function splitIds(text, isId, patterns = LIST_PIECES) {
  const written = text.trim();
  const unquoted = written.replace(/^(["'])(.*)\1$/, "$2");
  const known = [written, unquoted, unquoted.replaceAll('""', '"')].find(isId);
  if (known || !written || !patterns.length) return [known ?? unquoted].filter(Boolean);
  const ids = (written.match(patterns[0]) ?? []).flatMap((piece) => splitIds(piece, isId, patterns.slice(1)));
  // Words of which none is an id are more likely one id with spaces in it.
  return patterns.length === 1 && !ids.some(isId) ? [unquoted] : ids;
}

function findText(text, ids, smiles) {
  const rowsById = new Map();
  ids.forEach((id, row) => {
    const key = id.toLowerCase();
    if (!rowsById.get(key)?.push(row)) rowsById.set(key, [row]);
  });
  const isId = (word) => Boolean(word) && rowsById.has(word.toLowerCase());
  const wanted = [...new Set(splitIds(text, isId))];
  const absent = wanted.filter((word) => !isId(word));
  const rows = [...new Set(wanted.flatMap((word) => rowsById.get(word.toLowerCase()) ?? []))];
  if (wanted.length === 1 && !rows.length) return findInexactly(wanted[0], ids, smiles);
  const others = absent.length > MOST_NAMED ? ` and ${counted(absent.length - MOST_NAMED)} more` : "";
  const notFound = absent.length ? `; not found: ${absent.slice(0, MOST_NAMED).join(", ")}${others}` : "";
  return { rows, missing: absent, message: `${counted(wanted.length - absent.length)} of ${counted(wanted.length)} found${notFound}` };
}

function findInexactly(word, ids, smiles) {
  const rowsWhere = (cells, test) => cells.flatMap((cell, row) => (test(cell) ? [row] : []));
  const spelled = rowsWhere(smiles, (cell) => cell === word);
  if (spelled.length) return { rows: spelled, message: "These have that SMILES, as it is written." };
  const rows = rowsWhere(ids, (id) => id.toLowerCase().includes(word.toLowerCase()));
  return { rows, partial: true, message: `No id is '${word}'${rows.length ? `; ${counted(rows.length)} contain it` : ""}` };
}
