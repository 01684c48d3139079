"""scikit-learn's base classes. Estimators take them from here, where a stub gives them types."""

from sklearn.base import *  # noqa: F403
