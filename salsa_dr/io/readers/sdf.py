"""SD files. Records and tags are cut out a block of text at a time, without a chemistry toolkit."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.errors import InputError
from salsa_dr.io.readers import blocks
from salsa_dr.io.readers import layout as layouts
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.blocks import Position, RecordEnd, TextReader
from salsa_dr.io.readers.files import MAX_LINE
from salsa_dr.io.readers.layout import ColumnRoles
from salsa_dr.io.readers.lines import cut_out
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.readers.sample import TableSample
from salsa_dr.io.readers.tables import make_batch, typed_batches

MAX_RECORD = 8 * MAX_LINE
_RECORD_END = RecordEnd(
    rb"[\r\n]\$\$\$\$[^\r\n]*(\r?\n|\r(?=[^\n]))",
    MAX_RECORD,
    f"no '$$$$' ends a record within {MAX_RECORD:,} bytes. Is this SDF?",
)
_TITLE = "title"
# A run of records: their number, a way to get their mol blocks, and their titles and tags.
_Records = tuple[int, Callable[[], pa.Array], dict[str, pa.Array]]


def read(path: str, options: ReadOptions) -> TextReader | None:
    """Open an SD file or a .mol file, or return None if it has no records."""
    size = blocks.BLOCK_BYTES
    first = next(blocks.cut_text(path, options.encoding, size, _RECORD_END), b"")
    if not (text := _whole_records(blocks.as_utf8_lines(first))):
        return None
    n_records, _, tags = _split(text)
    if options.columns or (options.like or {}).get("columns"):
        roles = layouts.choose_roles(TableSample(pa.table(tags)), options)
    else:
        roles = _choose_tag_roles(tags, n_records, options)
    return TextReader(path, options.encoding, _Parser(roles, options), size, _RECORD_END)


@dataclass(frozen=True)
class _Parser:
    roles: ColumnRoles
    options: ReadOptions

    def __call__(self, block: bytes, before: Position) -> Batch | None:
        if not (text := _whole_records(block)):
            return None
        roles, options = self.roles, self.options
        n_records, molblocks, tags = _split(text)
        named = filter(None, [roles.id, roles.smiles, roles.fingerprint, *roles.features])
        tags = _with_empty(tags, named, n_records)
        if roles.features:
            return next(typed_batches([pa.table(tags)], options, roles, before.records))
        batch = make_batch(roles, tags)
        if batch.rows is None and not options.smiles_column:
            batch.structures, batch.molblocks = molblocks(), True
        return batch


def _with_empty(
    tags: dict[str, pa.Array], names: Iterable[str], n_records: int
) -> dict[str, pa.Array]:
    return tags | {name: pa.repeat("", n_records) for name in names if name not in tags}


def _choose_tag_roles(
    tags: dict[str, pa.Array], n_records: int, options: ReadOptions
) -> ColumnRoles:
    if options.cells_only:
        return ColumnRoles(options.fingerprint_spec())
    # The title comes first even if it is blank: a tag is no id just for being the first.
    sample = TableSample(pa.table({_TITLE: pa.repeat("", n_records)} | tags))
    roles = ColumnRoles(options.fingerprint_spec()) if not options.wants_ready_made else None
    roles = roles or layouts.ready_made_roles(sample, options)
    if roles is None:
        raise InputError("no tag holds ready-made fingerprints. Choose another --fingerprint.")
    roles.smiles = layouts.named_smiles(sample, options)
    roles.id = layouts.choose_id(sample, options, taken={roles.smiles, roles.fingerprint})
    return roles


def _whole_records(block: bytes) -> memoryview:
    """Return a block with each of its records closed. Only a file's last one may be open."""
    text = block if block.endswith(b"\n") else block + b"\n"
    last = text.rfind(b"\n$$$$")
    cut = 0 if last < 0 else text.index(b"\n", last + 1) + 1
    rest = text[cut:]
    last_record = rest.rstrip(b"\x1a \t\n")
    if not last_record:
        return memoryview(text)[:cut]
    # Without its '$$$$', a record is whole if its mol block ends it, or a tag's blank line does.
    ends_a_tag = re.search(rb"\nM  END\s+>", rest) and rest.endswith(b"\n\n")
    if rest.count(b"\nM  END") > 1:
        raise InputError("no '$$$$' stands between its last molecules. End each with that line.")
    if not (last_record.endswith(b"\nM  END") or ends_a_tag):
        raise InputError(
            "the file is truncated: it ends inside a mol block or a tag. Download it again, or "
            "add a last line '$$$$' if the record is whole."
        )
    return memoryview(text + b"$$$$\n")


def _split(text: memoryview) -> _Records:
    """Cut whole records into their parts."""
    data = np.frombuffer(text, np.uint8)
    lines = np.flatnonzero(data == ord("\n")) + 1
    lines = np.concatenate([[0], lines])  # where each starts, and then where the text ends
    initials = data[lines[:-1]]

    def lines_starting(prefix: bytes) -> np.ndarray:
        found = np.flatnonzero(initials == prefix[0])
        for offset, byte in enumerate(prefix[1:], 1):
            found = found[data[lines[found] + offset] == byte]
        return found

    def between(first: np.ndarray, last: np.ndarray) -> pa.Array:
        """The text from each line `first` up to the line `last`."""
        return cut_out(text, lines[first], lines[last])

    ends = lines_starting(b"$$$$")
    starts = np.concatenate([[0], ends[:-1] + 1])
    closings = np.append(lines_starting(b"M  END") + 1, len(lines))
    mol_ends = np.minimum(closings[np.searchsorted(closings, starts, "right")], ends)
    titles = pc.ascii_trim_whitespace(between(starts, np.minimum(starts + 1, ends)))
    columns = {_TITLE: titles} if pc.any(pc.not_equal(titles, "")).as_py() else {}
    molblocks = partial(between, starts, mol_ends)

    marked = lines_starting(b">")
    records = np.repeat(np.arange(len(ends)), np.diff(np.searchsorted(marked, ends), prepend=0))
    marked, records = (one[marked >= mol_ends[records]] for one in (marked, records))
    if not len(marked):
        return len(ends), molblocks, columns
    marked_lines = between(marked, marked + 1).dictionary_encode()
    spellings, spelling = marked_lines.dictionary.to_pylist(), marked_lines.indices.to_numpy()

    # A tag starts after the mol block or a blank line. Any other line is part of a value, such as
    # ">10 <see note>". Some writers omit the blank line, so "> <name>" after a value is a tag too.
    is_tag = (marked == mol_ends[records]) | (initials[marked - 1] == ord("\n"))
    if not is_tag.all():
        above = pc.ascii_trim_whitespace(between(marked - 1, marked))
        is_tag |= np.asarray(pc.equal(above, ""))
        plain = np.array([bool(re.match(r">\s*<.+>", line)) for line in spellings])[spelling]
        is_tag |= plain & ~np.isin(marked - 1, marked[is_tag | plain])
    tags, records, spelling = (one[is_tag] for one in (marked, records, spelling))
    stops = np.minimum(np.append(tags[1:], ends[-1]), ends[records])
    # One more, empty, value stands for the tags that a record lacks.
    values = between(np.append(tags + 1, ends[-1]), np.append(stops, ends[-1]))

    names: dict[str, int] = {}
    codes = np.full(len(spellings), -1)  # stays so for a field that has a number and no name
    for used in np.flatnonzero(np.bincount(spelling)):
        if name := re.search("<(.+)>", spellings[used]):
            codes[used] = names.setdefault(name[1], len(names))
    cells = _cells(
        pc.ascii_trim_whitespace(values),
        places=codes[spelling] * len(ends) + records,
        n_cells=len(names) * len(ends),
    )
    columns |= {name: cells.slice(n * len(ends), len(ends)) for name, n in names.items()}
    return len(ends), molblocks, columns


def _cells(values: pa.Array, places: np.ndarray, n_cells: int) -> pa.Array:
    """Put each value in its place, unless that is negative, and the last value in all the others.

    The values of a tag that a record repeats become the lines of one cell.
    """
    placed = np.flatnonzero(places >= 0)
    chosen = np.full(n_cells, len(places))
    chosen[places[placed]] = placed
    if np.count_nonzero(chosen < len(places)) == len(placed):
        return values.take(chosen)
    ends = np.cumsum(np.bincount(places[placed], minlength=n_cells))
    in_order = values.take(placed[np.argsort(places[placed], kind="stable")])
    return pc.binary_join(pa.ListArray.from_arrays(np.append(0, ends), in_order), "\n")
