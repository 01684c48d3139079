"""Sketches as lower bounds of Euclidean distances: which give one, and how an index uses it."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.estimator import Method
from salsa_dr.methods.base.registry import METHODS, method_class
from salsa_dr.methods.linear.subspaces import Projector
from salsa_dr.metrics.metrics import power_of_two
from salsa_dr.numerics.centered_rows import gather_sample
from salsa_dr.numerics.moments import require_finite
from salsa_dr.search.gemini import Sketched
from salsa_dr.sklearn_bases import BaseEstimator, clone
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.rows import Bits, Block, Form, RowSource, to_dense
from salsa_dr.storage.samples import Sample
from salsa_dr.storage.serialization import plain, storable

SKETCHES = ("pca", "dft", "dct", "haar", "paa", "fastmap", "local-pca")
_WHY_NOT = {
    "random-projection": "it keeps distances only on average, and lengthens about half of them",
    "metricmap": "its estimates, from a pseudo-Euclidean space, may exceed the true distances",
}
_FARTHEST = 1e15  # in a sketch's units. Clipping only shortens distances, and squares stay finite.


def checked_sketch(sketch: BaseEstimator, metric: str) -> Method:
    """Return the estimator; or if its distances may exceed those of `metric`, say why not."""
    name = getattr(sketch, "_name", None)
    euclidean = sketch.get_params().get("metric") in ("auto", "euclidean", "l2")
    if not isinstance(sketch, Method) or name not in SKETCHES:
        why = _WHY_NOT.get(str(name), "nothing keeps its distances below the true ones")
    elif any(plain(getattr(sketch, flag, False)) is True for flag in ("whiten", "standardize")):
        why = "whitening and standardising stretch some distances"
    elif name == "fastmap" and not (euclidean and metric == "euclidean"):
        why = "its cosine law holds only for Euclidean distances, and may lengthen others"
    elif metric != "euclidean":
        why = f"it bounds Euclidean distances, and the metric is {metric}"
    else:
        return sketch
    remedy = f"one of {', '.join(SKETCHES)}" if metric == "euclidean" else "no sketch"
    raise InputError(
        f"{type(sketch).__name__} gives no lower bound: {why}. Exact search with it could miss "
        f"rows. Use {remedy}."
    )


def as_estimator(
    sketch: str | BaseEstimator, n_components: int | None, shape: tuple[int, int]
) -> BaseEstimator:
    """Return an unfitted estimator for a name, or a copy of one."""
    if isinstance(sketch, str):
        return method_class(sketch)().set_params(n_components=n_components or min(16, *shape))
    copy = clone(sketch)
    return copy.set_params(n_components=n_components) if n_components else copy


def sketch_name(text: str) -> str:
    """Return the method that `text` names, in any of its spellings, or `text` in lower case."""
    letters = text.lower().replace("_", "").replace("-", "")
    return next((name for name in METHODS if name.replace("-", "") == letters), text.lower())


def checked_sample(executor: Executor, source: RowSource, size: int) -> RowSource:
    """Return a sample in memory, whose values are all finite."""
    sample = gather_sample(executor, source, size, 0)
    require_finite(sample.read_all(), Sample(source, len(sample), 0).rows(0, len(sample)))
    return sample


@storable("Bound")
@dataclass(frozen=True)
class LowerBound:
    """A fitted sketch, by its method, parameters and model; with no method, the rows themselves.

    An index holds `(sketch - origin) / unit` in float32. `LocalPCA`'s sketch is a row's coordinates
    and its residual, in each cluster: the difference of two residuals is a lower bound too.
    """

    method: str | None
    parameters: dict[str, object]
    model: Any
    form: Form
    origin: np.ndarray | float = 0.0
    unit: float = 1.0
    stretch: float = 1.0  # the most by which a Euclidean distance exceeds the metric's

    @classmethod
    def of(cls, sketch: Method | None, source: RowSource, executor: Executor) -> "LowerBound":
        """Fit a sketch to rows."""
        bound = cls(None, {}, None, source.form)
        if sketch is not None:
            sketch._check_parameters()
            model = sketch._with(None)._solve(source, executor, Checkpoint())  # never standardised
            bound = cls(sketch._name, sketch._parameter_values(), model, source.form)
        few = checked_sample(executor, source, 512)
        sketches = bound._of_rows(few.read_all(), 0)[0]
        origin = np.median(sketches, axis=0)
        return replace(bound, origin=origin, unit=power_of_two(np.abs(sketches - origin).max()))

    @property
    def width(self) -> int:
        return np.size(self.origin)

    def __getstate__(self) -> dict[str, object]:
        return {name: one for name, one in vars(self).items() if name[0] != "_"}

    def estimator(self) -> Method:
        """Return the sketch's method with its model, which is enough to place rows."""
        return method_class(str(self.method))(**self.parameters)._with(self.model)

    @cached_property
    def _placers(self) -> dict[Form, Any]:
        return {}

    def _placer(self, block: Block) -> Any:
        form: Form = "dense" if isinstance(block, np.ndarray) else self.form
        if form not in self._placers:
            self._placers[form] = (
                Projector(self.model, form)
                if self.method == "local-pca"
                else self.estimator()._placer(form, ("embedding",))
            )
        return self._placers[form]

    def _of_rows(self, block: Block, first_row: int) -> tuple[np.ndarray, np.ndarray | None]:
        if self.method is None:
            require_finite(block, first_row)
            return to_dense(block).astype(np.float64), None
        if self.method == "local-pca":
            return self._placer(block).on_nearest(block, first_row)
        return self._placer(block)(block, first_row)["embedding"], None

    def _narrowed(self, sketches: np.ndarray) -> np.ndarray:
        far = _FARTHEST * self.unit
        return np.asarray((sketches - self.origin).clip(-far, far) / self.unit, np.float32)

    def of_rows(
        self, executor: Executor, source: RowSource
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return all rows' sketches, and their clusters if they have any. One pass."""
        results = placing.gather(executor, partial(_place, self), source)
        return results["sketches"], results.get("clusters")

    def of_queries(self, parts: np.ndarray | None, block: Block) -> Sketched:
        """Sketch queries, once for each of the clusters `parts`."""
        rows = to_dense(block).astype(np.float64) if isinstance(block, Bits) else block
        sizes = np.sqrt((rows * rows).sum(axis=1))
        if self.method == "local-pca":  # a residual is the root of a difference of squares
            sketches = self._placer(block).on_all(block, 0)[:, parts]
            model = self.model
            slack = 1e-6 * (sizes + np.linalg.norm(model.mean) + np.linalg.norm(model.centers))
        else:
            sketches, slack = self._of_rows(block, 0)[0][:, None], 1e-11 * sizes
        slack += 1e-6 * np.linalg.norm(sketches - self.origin, axis=2).max(axis=1) + 1e-150
        return Sketched(self._narrowed(sketches), slack, self.stretch / self.unit)


def _place(bound: LowerBound, block: Block, first_row: int) -> placing.Results:
    sketches, clusters = bound._of_rows(block, first_row)
    results = {"sketches": bound._narrowed(sketches)}
    return results if clusters is None else results | {"clusters": clusters}
