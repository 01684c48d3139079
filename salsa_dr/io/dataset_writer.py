"""The second pass of `ingest`: the parts become a dataset, whose bits do not depend on their sizes.

Rejected records shift the rows, so only now is it known in which chunk a row belongs.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa
from scipy import sparse

from salsa_dr import progress
from salsa_dr.execution.workplace import Workplace
from salsa_dr.io import repeats
from salsa_dr.io.accounts import Account
from salsa_dr.io.dataset_layout import DatasetLayout
from salsa_dr.io.shares import ShareWriter, Written, count_values, cut_into_shares
from salsa_dr.io.source_names import sources_of
from salsa_dr.storage import stores
from salsa_dr.storage.bundles import Bundle, Bundles
from salsa_dr.storage.cells import CELL_TYPES, as_type
from salsa_dr.storage.chunks import CHUNK_ROWS, digest_of
from salsa_dr.storage.dataset import MemoryDataset, Summary
from salsa_dr.storage.listing import hash_json
from salsa_dr.storage.maps import INSIDE
from salsa_dr.storage.records import SOURCE, Column, MemoryColumn, RecordNumbers, SourceColumn
from salsa_dr.storage.rows import Bits, Form, MemorySource
from salsa_dr.storage.types import FeatureSpec

_SHARES_A_WORKER = 2
_FEWEST_SHARES = 32  # of a large dataset, so that its parts are removed as it grows
_FEWEST_CHUNKS = 8  # in a share, since the parts at its ends are read twice


class DatasetRoot(TypedDict, total=False):
    """What the root of a dataset's store says of it."""

    shape: list[int]
    form: Form | None
    row_bytes: int
    chunk_rows: int
    features: FeatureSpec
    identity: str
    summary: Summary
    run: object


@dataclass(frozen=True)
class WritingPlan:
    """All the parts, the rows in a share, and a name for this plan's work files."""

    account: Account
    share_rows: int
    name: str

    @classmethod
    def of(cls, account: Account, bundles: Bundles, workplace: Workplace) -> "WritingPlan":
        """Make the plan and save it: a run that finds it need not read the inputs again."""
        if account.form == "sparse":
            uncounted = [part for part in account.parts if part.n_values is None]
            found = workplace.each(partial(count_values, bundles), uncounted)
            counted = {part.name: part for part in found}
            account.parts = [counted.get(part.name, part) for part in account.parts]
        n_shares = max(_FEWEST_SHARES, _SHARES_A_WORKER * workplace.executor.n_workers)
        n_chunks = max(_FEWEST_CHUNKS, -(-account.kept // (CHUNK_ROWS * n_shares)))
        share_rows = n_chunks * CHUNK_ROWS if workplace.folder else account.kept
        plan = cls(account, share_rows, os.urandom(8).hex())
        bundles.save("plan", Bundle(vars(plan) | {"account": vars(account)}))
        return plan

    @classmethod
    def saved(cls, bundles: Bundles) -> "WritingPlan | None":
        if (bundle := bundles.load("plan")) is None:
            return None
        return cls(**bundle.about | {"account": Account.from_json(bundle.about["account"])})


@dataclass(frozen=True)
class WrittenDataset:
    """A dataset whose chunks are written, or whose `values` are in memory, array by array.

    `is_flushed` says that the workers have seen the chunks of its rows onto the disk.
    """

    layout: DatasetLayout
    root: DatasetRoot
    cell_types: dict[str, str]
    values: dict[str, np.ndarray | pa.Array]
    is_flushed: bool

    def describe(self) -> None:
        """Write the metadata of every array and group but the root."""
        layout = self.layout
        described: dict[tuple, bytes] = {}
        for name in self.cell_types:
            layout.appender(name, layout.length(name)).finish(described)
        groups: dict[str, dict[str, object]] = {
            name.split("/")[0]: {} for name in self.cell_types if "/" in name
        }
        types = [(name, self.cell_types[array]) for name, array in layout.columns.items()]
        sources = sources_of(self.root["summary"])
        if types or sources:
            groups["columns"] = {"columns": types} | ({"sources": sources} if sources else {})
        for group, attributes in groups.items():
            stores.write_group(f"{layout.path}/{group}", attributes)


def write_chunks(
    plan: WritingPlan,
    path: str | None,
    inputs: list[str],
    bundles: Bundles,
    workplace: Workplace,
    count_repeats: bool = True,
) -> WrittenDataset:
    """Have the dataset at `path` written from the parts of the `inputs`, which are names."""
    layout, summary = DatasetLayout.of(plan.account, path), plan.account.summary(inputs)
    counted = _counted(layout, summary["features"]) if count_repeats else {}
    shares = cut_into_shares(plan.account.parts, plan.share_rows, plan.name)
    is_small = len(shares) == 1  # the driver writes it sooner than it could be sent
    each: Callable[..., Iterator[Any]] = map if is_small else workplace.each
    if not is_small:
        bundles.spill()
    writer = ShareWriter(layout, bundles, None if is_small else workplace.permit, counted)
    runs: dict[str, list[Written]] = {name: [] for name in layout.dtypes}
    with progress.task("Writing", layout.n_rows) as task:
        for share, written in zip(shares, each(writer.write, shares), strict=True):
            for name, run in written.items():
                runs[name].append(run)
            task.advance(len(share.rows))
        ((rejections, counts),) = each(writer.conclude, [[share.name for share in shares]])
    runs |= {name: [run] for name, run in rejections.items()}
    if counts:
        summary["repeats"] = counts
        summary["repeats_estimated"] = repeats.sampling_step(layout.n_rows) > 1
    digests = {
        name: digest_of(bytes.fromhex("".join(run.checksums for run in some)))
        for name, some in runs.items()
    }
    features = summary["features"]
    root = DatasetRoot(
        shape=[layout.n_rows, layout.n_features],
        form=layout.form,
        row_bytes=layout.row_bytes,
        chunk_rows=layout.chunk_rows,
        features=features,
        identity=hash_json([features, layout.n_rows, [*layout.columns], digests]),
        summary=summary,
    )
    cell_types = {
        name: max((run.cell_type for run in some), key=CELL_TYPES.index)
        for name, some in runs.items()
    }
    values = {} if path else {name: run.values for name, (run,) in runs.items()}
    return WrittenDataset(layout, root, cell_types, values, is_flushed=not is_small)


def _counted(layout: DatasetLayout, features: FeatureSpec) -> dict[str, str]:
    """Return the arrays whose repeats are counted, each with its name in the summary."""
    names = {"smiles": "smiles", "ids": "id"}
    if features["kind"] == "fingerprint":
        names["features"] = "fingerprint"
    return {array: name for array, name in names.items() if array in layout.dtypes}


class UnsavedDataset(MemoryDataset):
    """Files that were read into memory. Saved with a map, they become the dataset inside it."""

    def __init__(self, written: WrittenDataset) -> None:
        layout, root, values = written.layout, written.root, written.values

        def column(name: str) -> Column:
            return MemoryColumn(as_type(values[name], written.cell_types[name]))

        if layout.form == "sparse":
            data, indices, ends = (values[f"features/{n}"] for n in ("data", "indices", "row_ends"))
            block = sparse.csr_array((data, indices, np.append(0, ends)), tuple(root["shape"]))
        else:
            block = values["features"]
            block = Bits(block, layout.n_features) if layout.form == "bits" else block
        numbers = RecordNumbers(layout.n_rows, values.get("rejections/record", ()))
        super().__init__(
            MemorySource(block, root["features"]),
            ids=column("ids") if "ids" in values else numbers,
            smiles=column("smiles") if "smiles" in values else None,
            columns={name: column(array) for name, array in layout.columns.items()},
        )
        if sources := sources_of(root["summary"]):
            self.columns[SOURCE] = SourceColumn(sources)
        self.identity, self.summary = root["identity"], root["summary"]
        self._written = written

    def write(self, path: str) -> None:
        """Give the map at `path` its ids, and the dataset inside it."""
        self.ids.write(f"{path}/ids")
        self.write_dataset(f"{path}/{INSIDE}")

    def write_dataset(self, path: str) -> None:
        """Write the store that `ingest` would have made of the files."""
        stored = replace(self._written, layout=replace(self._written.layout, path=path))
        for name, values in stored.values.items():
            array = stored.layout.appender(name)
            array.append(values)
            array.close()
        if "ids" not in stored.values:
            self.ids.write(f"{path}/ids")
        stored.describe()
        stores.mark_complete(path, "dataset", stored.root)
