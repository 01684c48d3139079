"""SD files. Records and tags are cut out a block of text at a time, without a chemistry toolkit."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.errors import InputError
from salsa_dr.storage.readers import layout as layouts
from salsa_dr.storage.readers import names as naming
from salsa_dr.storage.readers.batches import Batch
from salsa_dr.storage.readers.files import MAX_LINE, suffix_of, text_blocks
from salsa_dr.storage.readers.layout import Layout, Sample
from salsa_dr.storage.readers.lines import cut_out
from salsa_dr.storage.readers.options import Options
from salsa_dr.storage.readers.tables import make_batch, typed_batches

MAX_RECORD = 8 * MAX_LINE
_TITLE = "title"


def read(path: str, options: Options) -> Iterator[Batch]:
    """Yield the records of an SD file, or the one of a .mol file."""
    layout = None
    for text in _whole_records(path, options):
        n_records, molblocks, tags = _split(text)
        layout = layout or _choose_layout(tags, options)
        for name in (layout.id, layout.smiles, layout.fingerprint, *layout.features):
            if name and name not in tags:
                tags[name] = pa.repeat("", n_records)
        if layout.features:
            yield from typed_batches([pa.table(tags)], options)
            continue
        batch = make_batch(layout, tags)
        if batch.rows is None and not options.smiles_column:
            batch.structures, batch.molblocks = molblocks(), True
        yield batch


def _choose_layout(tags: dict[str, pa.Array], options: Options) -> Layout:
    sample = Sample(pa.table(tags))
    if options.columns or (options.like or {}).get("columns"):
        return layouts.choose_layout(sample, options)
    layout = Layout(options.computed_kind()) if not options.wants_ready_made else None
    layout = layout or layouts.ready_made_layout(sample, options)
    if layout is None:
        raise InputError("no tag holds ready-made fingerprints. Choose another --fingerprint.")
    layout.smiles = layouts.named_smiles(sample, options)
    layout.id = layouts.named_id(sample, options)
    if layout.id is None and _TITLE in tags:
        layout.id = _TITLE
    if layout.id is None:
        candidates = [name for name in tags if naming.is_id(name)]
        layout.id = naming.only(candidates, "the id tag", "--id-column")
        layout.id = layout.id or naming.preferred([*tags], naming.TITLE_NAMES)
    return layout


def _whole_records(path: str, options: Options) -> Iterator[memoryview]:
    rest = b""
    for block in text_blocks(path, options.encoding, MAX_LINE):
        text = b"".join([rest, block.encode(), b"" if block.endswith("\n") else b"\n"])
        last = text.rfind(b"\n$$$$")
        cut = 0 if last < 0 else text.index(b"\n", last + 1) + 1
        rest = text[cut:]
        if len(rest) > MAX_RECORD:
            raise InputError(f"no '$$$$' ends a record within {MAX_RECORD:,} bytes. Is this SDF?")
        if cut:
            yield memoryview(text)[:cut]
    if suffix_of(path) == ".mol" and b"\nM  END" in rest:
        yield memoryview(rest + b"$$$$\n")
    elif rest.strip(b"\x1a \t\n"):
        raise InputError(
            "the file is truncated: its last record has no closing '$$$$'. Download it again, or "
            "add that line if the record is whole."
        )


def _split(text: memoryview) -> tuple[int, Callable[[], pa.Array], dict[str, pa.Array]]:
    """Count the records, give a way to get their mol blocks, and cut out titles and tags."""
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
    columns = {}
    titles = pc.ascii_trim_whitespace(between(starts, np.minimum(starts + 1, ends)))
    if pc.any(pc.not_equal(titles, "")).as_py():
        columns[_TITLE] = titles

    # A tag's line starts with ">" and has a <name>; a value such as ">100" does not.
    tags = lines_starting(b">")
    records = np.repeat(np.arange(len(ends)), np.diff(np.searchsorted(tags, ends), prepend=0))
    tags, records = (one[tags >= mol_ends[records]] for one in (tags, records))
    if len(tags):
        headers = between(tags, tags + 1).dictionary_encode()
        found = [re.search("<(.+)>", header) for header in headers.dictionary.to_pylist()]
        names = {name: n for n, name in enumerate(dict.fromkeys(m[1] for m in found if m))}
        codes = np.array([names[m[1]] if m else -1 for m in found])[headers.indices.to_numpy()]
        # After a blank line, one without a name starts a field that has only a number.
        fields = (codes >= 0) | (initials[tags - 1] == ord("\n"))
        stops = np.append(tags[fields], ends[-1])[1:][codes[fields] >= 0]
        tags, records, codes = (one[codes >= 0] for one in (tags, records, codes))
    if len(tags):
        stops = np.minimum(stops, ends[records])
        # One more, empty, value stands for the tags that a record lacks.
        values = between(np.append(tags + 1, ends[-1]), np.append(stops, ends[-1]))
        values = pc.ascii_trim_whitespace(values)
        places = np.full((len(names), len(ends)), len(tags))
        places[codes, records] = np.arange(len(tags))
        cells = values.take(places.ravel())
        columns |= {name: cells.slice(n * len(ends), len(ends)) for name, n in names.items()}
    return len(ends), partial(between, starts, mol_ends), columns
