"""Kernel discriminant analysis."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np

from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base.declaration import LandmarkCount, Standardize, estimator
from salsa_dr.methods.kernel.kernel_method import KernelMethod, ridge_for
from salsa_dr.methods.kernel.nystrom import FEWER_LANDMARKS, KernelModel, feature_map
from salsa_dr.methods.linear.discriminants import discriminants
from salsa_dr.methods.linear.lda import AxisCount, ClassifierModel, DiscriminantClassifier, Locator
from salsa_dr.methods.linear.principal import scatter_of
from salsa_dr.parameters import NonNegative, Seed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.labels import Labels
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Form, RowSource
from salsa_dr.storage.serialization import storable
from salsa_dr.storage.subsets import DerivedRows


@storable("KernelLDAModel", discriminants="found")
@dataclass(frozen=True)
class KernelLDAModel(ClassifierModel, KernelModel):
    """Discriminants in feature space, and the expansion that gives coordinates along them."""


@estimator
class KernelLDA(DiscriminantClassifier[KernelLDAModel], KernelMethod[KernelLDAModel]):
    """Fisher's discriminants in a kernel's feature space.

    It is `LDA` of the rows' coordinates in that space, with a ridge on the scatter within classes.
    The space is spanned by all the rows up to 4,000 of them, and beyond that by landmarks.

    Parameters
    ----------
    n_components : int, "auto" or None, default="auto"
        The number of dimensions of the map, which is at most one fewer than the classes. "auto" is
        2, or 1 for two classes. None ("all" in the command) keeps every axis.
    kernel : str, default="auto"
        The similarity of two rows: "linear", "poly", "rbf", "sigmoid", "tanimoto" or
        "intersection". "auto" is Tanimoto for fingerprints, and otherwise the Gaussian kernel,
        "rbf". With "precomputed" the input is a square kernel matrix, and new rows are given by
        their kernel with the fitted rows.
    gamma : float, default=None
        The scale in the kernels rbf, `exp(-gamma |x - y|^2)`, poly, `(gamma x.y + coef0)^degree`,
        and sigmoid, `tanh(gamma x.y + coef0)`. By default it is one over the total variance for
        rbf, and one over the mean of `|x|^2` for the others.
    degree : int, default=3
        The power in the poly kernel.
    coef0 : float, default=1.0
        The constant in the poly and sigmoid kernels.
    alpha : float, default=None
        The ridge, in units of a row's variance in feature space. Higher is smoother. By default it
        is 1; but for a linear kernel with at least two rows a dimension it is 0, which gives plain
        LDA.
    n_landmarks : int or "all", default=None
        Work in the span of this many rows (Nystrom's method), or of "all" to be exact. By default
        all rows are used up to 4,000 of them, and 2,000 beyond that.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest.
    random_state : int, generator or None, default=0
        The seed of the sample of landmarks.
    checkpoint : path or URL, default=None
        A folder for the state of the fit. An interrupted fit resumes from it when it is run again.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The fitted rows' coordinates.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    priors_ : ndarray of shape (n_classes,)
        Each class's share of the labelled rows.
    class_positions_ : ndarray of shape (n_classes, n_components)
        The mean of each class on the map.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each axis's share of the separation between the classes.
    kernel_ : str
        The name of the kernel that was used.
    gamma_ : float or None
        The scale that was used, if the kernel has one.
    n_landmarks_ : int
        The number of distinct rows that a new row is compared with.
    standardized_ : bool
        Whether the columns were scaled to a variance of 1.

    Notes
    -----
    `transform_details` adds each row's most probable "class" and its "probability".

    References
    ----------
    .. [1] S. Mika, G. Rätsch, J. Weston, B. Schölkopf and K.-R. Müller, "Fisher discriminant
       analysis with kernels", Neural Networks for Signal Processing IX, 1999.
    .. [2] G. Baudat and F. Anouar, "Generalized discriminant analysis using a kernel approach",
       Neural Computation 12(10), 2000.

    Examples
    --------
    >>> X = np.array([[-3], [-2], [-0.5], [0.5], [2], [3]])
    >>> model = KernelLDA().fit(X, ["out", "out", "in", "in", "out", "out"])
    >>> model.predict([[-2.5], [0], [2.5]]).tolist()
    ['out', 'in', 'out']
    """

    _name = "kernel-lda"
    _most_exact = 4_000

    n_components: AxisCount = "auto"
    _: KW_ONLY
    alpha: NonNegative | None = None
    n_landmarks: LandmarkCount = None
    standardize: Standardize = "auto"
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _solve(  # type: ignore[override]
        self, source: RowSource, executor: Executor, checkpoint: Checkpoint, y: Labels
    ) -> KernelLDAModel:
        self._check_axes(len(y.classes))
        count = self._landmark_count(source, self.n_landmarks)
        seed = self._seed(checkpoint)
        landmarks, _ = self._draw_landmarks(source, executor, count, seed, self.kernel, self.gamma)
        features = feature_map(landmarks, landmarks.square(source, executor))
        mapped = DerivedRows([(source, features.in_bulk)], len(features.offset))
        measure = partial(scatter_of, mapped, executor, y, FEWER_LANDMARKS)
        scatter = checkpoint.remember("scatter", measure)
        between = scatter.counts @ np.square(scatter.means - scatter.mean).sum(axis=1)
        ridge = ridge_for(self.alpha, features, scatter.count, scatter.matrix.trace() + between)
        found = discriminants(scatter, None, one_unit=True, ridge=ridge).padded(len(y.classes) - 1)
        expansion = features.projected(found.mean, found.axes)
        return KernelLDAModel(expansion, tuple(y.classes.tolist()), found)

    def _locator(self, form: Form, count: int) -> Locator:
        return self._model.expansion.first(count)

    def _headlines(self) -> dict[str, object]:
        return KernelMethod._headlines(self) | DiscriminantClassifier._headlines(self)
