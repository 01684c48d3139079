"""The estimator that gives every row a place of its own on a GTM."""

import hashlib
from contextlib import suppress
from dataclasses import KW_ONLY, replace
from typing import Annotated, cast

import numpy as np

from salsa_dr.errors import InputError, StoreError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.atlas.fit import fit_atlas
from salsa_dr.methods.atlas.model import AtlasModel, AtlasPlacer
from salsa_dr.methods.atlas.ordering import write_spatial_order
from salsa_dr.methods.atlas.plan import Plan, work_folder
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.declaration import Standardize, estimator
from salsa_dr.methods.base.estimator import Method
from salsa_dr.methods.base.fitted import RowResults, adopt
from salsa_dr.methods.base.fitting import prepared
from salsa_dr.methods.base.saving import read_map, write_array
from salsa_dr.methods.gtm.gtm import GTM
from salsa_dr.metrics.choice import RowMetric, choose_metric
from salsa_dr.metrics.metrics import Metric
from salsa_dr.parameters import Range, Seed
from salsa_dr.storage import maps, paths
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.chunks import ChunkedArray
from salsa_dr.storage.labels import Labels
from salsa_dr.storage.maps import LazyEmbedding, MapStore
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.records import Column, Records
from salsa_dr.storage.rows import Form, RowSource
from salsa_dr.storage.types import FeatureSpec

# The atlas's own GTM is a little stiffer than the default, which keeps regions together. On many
# rows it also stops sooner, for its last passes take long and hardly change the layout.
_OWN_ALPHA, _OWN_TOL = 0.5, 1e-4
_MOST_FULLY_FITTED = 20_000
_TILES, _GTM_EMBEDDING = "tiles", "gtm_embedding"


@estimator
class Atlas(Method[AtlasModel]):
    """A GTM's regions, and within them a place for every row, beside its neighbours.

    Each row is linked to its nearest neighbours among the rows of nearby nodes. The links attract
    and all rows repel, as in t-SNE, while a spring ties each row to its place on the GTM. The
    median row stays within 0.75 of a cell of that place, so the GTM's landscapes fit the picture.
    The work is done tile by tile on the workers, and no process holds all the rows.

    Parameters
    ----------
    n_components : {1, 2, 3} or None, default=None
        The map's dimensions. By default those of `gtm`, or else 2.
    gtm : GTM, path or None, default=None
        A fitted GTM to add detail to, or the path of its map. An unfitted one is copied and fitted
        first. By default the atlas fits its own.
    n_neighbors : int, default=18
        The links of each row. More hold series together, and fewer favour the closest analogues.
    metric : str or callable, default="auto"
        How neighbours are found: euclidean, tanimoto, hamming, cosine, manhattan, sqeuclidean,
        braycurtis, canberra, chebyshev, correlation, dice, jensenshannon, or a function of two
        rows. "auto" is Tanimoto for fingerprints, and otherwise Euclidean.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1. "auto" does so for a table in which a few named
        columns swamp the rest. A `gtm` that is given decides this itself.
    tile_rows : int or None, default=None
        The most rows in a tile, which sets a worker's memory. By default a 64th of the rows, from
        16,384 to 262,144.
    random_state : int, generator or None, default=0
        The seed of the atlas's own GTM.
    checkpoint : path, URL or None, default=None
        A folder that all workers can reach. The same fit resumes from it, on any engine. A large
        atlas keeps its tiles there, so remove the folder only after `save`.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The rows' places, in the GTM's frame; read on demand beyond two million rows. Equal rows
        share a place.
    gtm_ : GTM
        The fitted GTM. Its `embedding_` holds the same rows' places on it.
    metric_ : str
        The metric that was used.
    n_distinct_ : int
        The number of distinct rows.
    median_shift_ : float
        The median row's distance from its place on the GTM, in cells.

    Notes
    -----
    `transform` puts a new row beside its nearest fitted rows, and a fitted row where it was.
    `transform_details` adds the GTM's "node", "spread", "log_likelihood" and "percentile".

    References
    ----------
    Bishop, Svensén and Williams (1998). GTM: the generative topographic mapping.
    Neural Computation 10, 215-234.

    van der Maaten and Hinton (2008). Visualizing data using t-SNE. JMLR 9, 2579-2605.

    Walshaw (2003). A multilevel algorithm for force-directed graph drawing. JGAA 7, 253-285.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 5))
    >>> atlas = Atlas().fit(X)
    >>> np.array_equal(atlas.transform(X[:3]), atlas.embedding_[:3])
    True
    """

    _name = "atlas"
    _scales_itself = True
    _details = GTM._details
    _model_only_remedy = "Save its GTM instead: atlas.gtm_.save(path, model_only=True)."

    n_components: Annotated[int, Range(1, 3)] | None = None
    _: KW_ONLY
    gtm: GTM | PathLike | None = None
    n_neighbors: Annotated[int, Range(2, 100)] = 18
    metric: RowMetric = "auto"
    standardize: Standardize = "auto"
    tile_rows: Annotated[int, Range(64, 1 << 21)] | None = None
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _given_gtm(self) -> GTM | None:
        """Return the parameter `gtm` as an estimator, unless other parameters contradict it."""
        if (gtm := self.gtm) is None:
            return None
        if not isinstance(gtm, GTM):
            gtm = _stored_gtm(MapStore(gtm))
        standardize = getattr(gtm, "standardized_", gtm.standardize)
        for name, theirs in (("n_components", gtm.n_components), ("standardize", standardize)):
            if getattr(self, name) not in (None, "auto", theirs):
                raise InputError(
                    f"{name} is {getattr(self, name)}, but that of the given GTM is {theirs}. "
                    f"Leave {name} out."
                )
        return gtm

    def _features_like(self) -> FeatureSpec | None:
        return getattr(self._given_gtm(), "features_", None)

    def _compares_by(self, source: RowSource) -> tuple[str, str]:
        return "metric", choose_metric(self.metric, source).name

    def _identity(
        self, source: RowSource, executor: Executor, **given: RowSource | Labels
    ) -> object:
        gtm = self._given_gtm()
        centers = hashlib.sha256(np.asarray(getattr(gtm, "node_centers_", 0)).tobytes())
        own = gtm and gtm._parameter_values(), centers.hexdigest()
        return super()._identity(source, executor, **given), own

    def _solved(
        self,
        source: RowSource,
        executor: Executor,
        checkpoint: Checkpoint,
        **given: RowSource | Labels,
    ) -> AtlasModel:
        """No checkpoint could hold the tiles, so a resumed fit goes through its finished stages."""
        return self._solve(source, executor, checkpoint)

    def _solve(self, source: RowSource, executor: Executor, checkpoint: Checkpoint) -> AtlasModel:
        gtm = self._given_gtm() or GTM(
            self.n_components or 2,
            standardize=self.standardized_,
            random_state=self.random_state,
            alpha=_OWN_ALPHA,
            tol=_OWN_TOL if len(source) > _MOST_FULLY_FITTED else GTM.tol,
        )
        gtm._check_parameters()
        fitted = hasattr(gtm, "node_centers_")
        if fitted:
            gtm._open_like(source)  # refuses other features
        else:
            gtm = prepared(gtm, source, executor)
        self.standardized_ = gtm.standardized_
        row_bytes = 8 * source.shape[1] if self.standardized_ else source.row_bytes
        plan = Plan(len(source), row_bytes, self.n_neighbors, self.tile_rows)
        folder = work_folder(plan, source.in_memory, executor, checkpoint)

        if not fitted:
            gtm = gtm._with(gtm._solved(source, executor, checkpoint))
        model = fit_atlas(
            source,
            gtm._model,
            executor,
            checkpoint,
            measured=gtm._model.space.rows(source) if self.standardized_ else source,
            metric=choose_metric(self.metric, source),
            plan=plan,
            folder=folder,
        )
        return replace(model, gtm_settings=gtm._settings)

    def _fitted(self) -> placing.Results:
        return {"embedding": cast(np.ndarray, self._model.embedding)}  # or read on demand

    def _set_attributes(self) -> None:
        model = self._model
        self.metric_ = model.metric
        self.n_distinct_ = model.canvas.n_points
        self.median_shift_ = model.median_shift
        self.gtm_ = GTM().set_params(**model.gtm_settings)
        rows = None if model.gtm_embedding is None else RowResults(model.gtm_embedding)
        adopt(
            self.gtm_, replace(self._state, model=model.gtm, settings=model.gtm_settings, rows=rows)
        )

    def _headlines(self) -> dict[str, object]:
        return self._attributes("metric", "n_distinct", "median_shift") | self.gtm_._headlines()

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        metric = Metric(self._model.metric).with_function(self.metric)
        standardizer = self._model.space if self.standardized_ else None
        return AtlasPlacer(self._model, form, outputs, metric, standardizer)

    def _holds_rows(self) -> bool:
        return True

    def _write_own(
        self, path: str, executor: Executor, checkpoint: Checkpoint, with_rows: bool
    ) -> dict[str, object]:
        self._model.write_tiles(f"{path}/{_TILES}", executor, checkpoint)
        places = self._model.gtm_embedding
        if with_rows and places is not None:
            write_array(path, _GTM_EMBEDDING, places, executor)
            write_spatial_order(path, self._texts(path), executor, checkpoint)
        return {}

    def _texts(self, path: str) -> dict[str, Column]:
        """Return the ids and SMILES of the map that is being written, where it has them."""
        ids = Records(path).ids
        smiles = Records(path).smiles or Records(f"{path}/{maps.INSIDE}").smiles
        with suppress(StoreError):  # the dataset may be gone, or there may be none
            smiles = smiles or self._state.origin.annotations().smiles
        texts = {"ids": ids, "smiles": smiles}
        return {name: one for name, one in texts.items() if one is not None and one.type == "text"}

    def _read_own(self, model: AtlasModel, store: MapStore) -> AtlasModel:
        model = replace(model, tiles=model.stored_tiles(f"{store.path}/{_TILES}"))
        places = ChunkedArray(f"{store.path}/{_GTM_EMBEDDING}")
        if not paths.exists(places.path):  # the store's rows were placed, and not fitted
            return model
        return replace(model, gtm_embedding=LazyEmbedding(tuple(store.about["shape"]), places.read))


def _stored_gtm(store: MapStore) -> GTM:
    """Return the GTM of a stored GTM or atlas."""
    fitted = read_map(store)
    gtm = getattr(fitted, "gtm_", fitted)
    if not isinstance(gtm, GTM):
        raise InputError(
            f"gtm must be a GTM, but {store.path} was made by {fitted._name}. Fit gtm."
        )
    return gtm
