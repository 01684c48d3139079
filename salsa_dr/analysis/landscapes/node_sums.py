"""What the rows of one block say about a fitted GTM's nodes."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from salsa_dr.methods.gtm.row_results import GTMPlacer
from salsa_dr.metrics.metrics import power_of_two
from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.tiles import as_table, empty_table
from salsa_dr.storage.rows import Bits, Block

MOST_MOLECULES = 50  # that are counted at a node
_HASH_BITS = 40


@dataclass(frozen=True)
class NodeSums:
    """Rows shared among the nodes by their responsibilities.

    Attributes
    ----------
    mass : (K,), the summed responsibilities
    mean, scatter : (K,), a value's weighted mean and sum of squared deviations; or one number
    unlikely : how many of the rows fell below a given log-likelihood
    """

    n_rows: int
    mass: np.ndarray
    mean: np.ndarray | float = 0.0
    scatter: np.ndarray | float = 0.0
    unlikely: int = 0

    def __add__(self, other: "NodeSums") -> "NodeSums":
        mass, gap = self.mass + other.mass, other.mean - self.mean
        share = np.divide(other.mass, mass, out=np.zeros_like(mass), where=mass > 0)
        mean = np.where(self.mass > 0, self.mean + gap * share, other.mean)
        scatter = self.scatter + other.scatter + gap**2 * self.mass * share
        n_rows, unlikely = self.n_rows + other.n_rows, self.unlikely + other.unlikely
        return NodeSums(n_rows, mass, mean, scatter, unlikely)


def tally(
    placer: GTMPlacer,
    block: Block,
    first_row: int,
    chosen: np.ndarray,
    values: np.ndarray | None = None,
    floor: float | None = None,
    homes: np.ndarray | None = None,
) -> NodeSums:
    """Tally the rows that the mask `chosen` marks, and their `values`, which are finite.

    `homes` has a place for each row of the block. A chosen row's gets its most likely node.
    """
    part = block if chosen.all() else block[np.flatnonzero(chosen)]
    n_rows = part.shape[0]
    if not n_rows:
        return NodeSums(0, np.zeros(placer.back.nodes.prod()))
    posterior, tiles = placer.logits.posteriors(
        part, placer.back, find_node=homes is not None, n_values=0 if values is None else 2
    )
    if values is not None:  # sums may be float32, so they are taken around a typical value
        values = values[chosen]
        center = float(np.median(values[:: -(-n_rows // 64)]))
        unit = power_of_two(np.abs(values - center).max())
        values = (values - center) / unit
    moments = empty_table(len(posterior.top), placer.back.columns, placer.logits.centering.dtype)
    places = np.flatnonzero(chosen)
    unlikely, usable = 0, True
    for rows, tile, projected in tiles:
        if values is not None:
            posterior.values[:, : tile.n_rows] = values[rows], np.square(values[rows])
        posterior(projected, tile.n_rows, moments)
        usable &= bool(np.isfinite(posterior.top[: tile.n_rows] + moments[: tile.n_rows, 0]).all())
        if homes is not None and usable:
            homes[places[rows]] = posterior.node[: tile.n_rows]
        if floor is not None and usable:
            unlikely += int((placer.log_likelihoods(posterior, tile) < floor).sum())
    if not usable:
        placer(block, first_row)  # which names the row at fault
    mass = posterior.mass()
    if values is None:
        return NodeSums(n_rows, mass, unlikely=unlikely)
    mean = np.divide(posterior.mass(0), mass, out=np.zeros_like(mass), where=mass > 0)
    scatter = np.maximum(posterior.mass(1) - mass * mean**2, 0)
    return NodeSums(n_rows, mass, center + unit * mean, unit**2 * scatter, unlikely)


@dataclass(frozen=True)
class MoleculesAtNodes:
    """The distinct rows at each node, up to `MOST_MOLECULES`. Rows of equal features are one.

    Each of the sorted `keys` is a node's number followed by the hash of a row.
    """

    keys: np.ndarray

    @classmethod
    def of(cls, block: Block, homes: np.ndarray) -> "MoleculesAtNodes":
        """Take each row at its most likely node. Rows whose home is -1 are left out."""
        hashes = (_hashes(block) >> np.uint64(64 - _HASH_BITS)).astype(np.int64)
        return cls._trimmed(np.sort((homes << _HASH_BITS | hashes)[homes >= 0]))

    @classmethod
    def _trimmed(cls, keys: np.ndarray) -> "MoleculesAtNodes":
        keys = keys[np.diff(keys, prepend=-1) > 0]
        nodes = keys >> _HASH_BITS
        surplus = np.flatnonzero(nodes[MOST_MOLECULES:] == nodes[:-MOST_MOLECULES])
        return cls(np.delete(keys, MOST_MOLECULES + surplus))

    def __add__(self, other: "MoleculesAtNodes") -> "MoleculesAtNodes":
        return self._trimmed(np.sort(np.concatenate([self.keys, other.keys]), kind="stable"))

    def counts(self, n_nodes: int) -> np.ndarray:
        return np.bincount(self.keys >> _HASH_BITS, minlength=n_nodes)


def _hashes(block: Block) -> np.ndarray:
    """Return a 64-bit hash of each row."""
    if not isinstance(block, Bits | np.ndarray):
        block = block @ np.sin(np.arange(block.shape[1]) + 1.0)[:, None]
    data = np.ascontiguousarray(block.packed if isinstance(block, Bits) else block).view(np.uint8)
    words = data if data.shape[1] % 4 else data.view(np.uint32)
    return _weighted_sums(words, _multipliers(words.shape[1]))


@cache
def _multipliers(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)


@kernel
def _weighted_sums(words: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(words), np.uint64)
    for row in range(len(words)):
        total = np.uint64(0)
        for n in range(len(multipliers)):
            total += np.uint64(words[row, n]) * multipliers[n]
        sums[row] = total
    return sums


@dataclass(frozen=True)
class Representatives:
    """For each of some nodes, the few rows nearest to its centre, with its own rows first.

    Attributes
    ----------
    squares, rows : (nodes, count), squared distances and row numbers; inf and -1 where none
    strangers : (nodes, count), whether the row's most likely node is another
    members : (nodes,), how many rows have the node as their most likely
    """

    squares: np.ndarray
    rows: np.ndarray
    strangers: np.ndarray
    members: np.ndarray

    @classmethod
    def none(cls, n_nodes: int, count: int) -> "Representatives":
        squares, rows, strangers = (
            np.full((n_nodes, count), blank) for blank in (np.inf, -1, True)
        )
        return cls(squares, rows, strangers, np.zeros(n_nodes, np.int64))

    def __add__(self, other: "Representatives") -> "Representatives":
        names = ("squares", "rows", "strangers")
        joined = [np.hstack([getattr(self, name), getattr(other, name)]) for name in names]
        order = np.lexsort((joined[0], joined[2]), axis=1)[:, : self.rows.shape[1]]
        squares, rows, strangers = (np.take_along_axis(one, order, 1) for one in joined)
        return Representatives(squares, rows, strangers, self.members + other.members)


def representatives(
    placer: GTMPlacer,
    nodes: np.ndarray,
    centers: np.ndarray,
    count: int,
    block: Block,
    first_row: int,
) -> Representatives:
    """Find `count` rows for each of `nodes`, whose `centers` are in the model's scaled space."""
    centering, width = placer.logits.centering, len(nodes)
    homes = replace(placer, outputs=("node",))(block, first_row)["node"]
    table = as_table((-2 * centers * centering.factor).T, centering.dtype)
    offsets = np.einsum("kd,kd->k", centers, centers + 2 * centering.shift)
    products = empty_table(centering.tile_rows(width), width, centering.dtype)
    best = Representatives.none(width, count)
    for rows, tile in centering.tiles(block, width):
        tile.multiply(table, width, products)
        given = products, tile.squared_norms(centering), offsets, homes[rows], nodes
        kept = best.squares, best.rows, best.strangers, best.members
        _keep_nearest(*given, first_row + rows.start, *kept)
    return best


@kernel
def _keep_nearest(
    products: np.ndarray,
    norms: np.ndarray,
    offsets: np.ndarray,
    homes: np.ndarray,
    nodes: np.ndarray,
    first_row: int,
    squares: np.ndarray,
    rows: np.ndarray,
    strangers: np.ndarray,
    members: np.ndarray,
) -> None:
    """Insert a tile's rows into each node's sorted list of its nearest, and count its members."""
    for row in range(len(norms)):
        for k in range(len(nodes)):
            square = max(products[row, k] + norms[row] + offsets[k], 0.0)
            stranger, place = homes[row] != nodes[k], squares.shape[1]
            members[k] += not stranger
            while place and (
                stranger < strangers[k, place - 1]
                or (stranger == strangers[k, place - 1] and square < squares[k, place - 1])
            ):
                place -= 1
            if place < squares.shape[1]:
                for n in range(squares.shape[1] - 1, place, -1):
                    squares[k, n], rows[k, n] = squares[k, n - 1], rows[k, n - 1]
                    strangers[k, n] = strangers[k, n - 1]
                squares[k, place], rows[k, place] = square, first_row + row
                strangers[k, place] = stranger
