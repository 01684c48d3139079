# scikit-learn has no types, and mypy lets a subclass of an untyped class take any keyword and have
# any attribute. With these, it catches `GTM(gridsize=3)`.

from typing import Any, Literal, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from salsa_dr.io.types import RowsLike

_Estimator = TypeVar("_Estimator")

def clone(estimator: _Estimator) -> _Estimator: ...

class BaseEstimator:
    def get_params(self, deep: bool = True) -> dict[str, Any]: ...
    def set_params(self, **params: object) -> Self: ...
    def __sklearn_tags__(self) -> Tags: ...

class TransformerMixin:
    def set_output(self, *, transform: Literal["default", "pandas", "polars"] | None) -> Self: ...

class ClassNamePrefixFeaturesOutMixin:
    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray: ...

class ClassifierMixin:
    def score(self, X: RowsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float: ...

class RegressorMixin:
    def score(self, X: RowsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float: ...

class ClusterMixin:
    def fit_predict(self, X: RowsLike, y: None = None, **options: object) -> np.ndarray: ...
