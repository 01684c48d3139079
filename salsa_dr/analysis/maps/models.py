"""The fitted estimator behind a map, and the GTM behind that."""

from sklearn.utils.validation import check_is_fitted

from salsa_dr.analysis.arguments import is_path
from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.errors import InputError
from salsa_dr.loading import load
from salsa_dr.methods.base.estimator import Method
from salsa_dr.methods.base.fitted import fitted_map
from salsa_dr.methods.gtm.gtm import GTM
from salsa_dr.methods.gtm.model import GTMModel


def open_model(source: object) -> Method:
    """Return a fitted estimator, given itself, the path of its store, or rows on its map."""
    model = load(source) if is_path(source) else source
    if isinstance(model, MapRows):
        model = model.model
    if not isinstance(model, Method):
        raise InputError("This needs a map that salsa-dr fitted: an estimator, or a store's path.")
    check_is_fitted(model)
    return model


def gtm_behind(model: object) -> GTM | None:
    """Return the fitted GTM that a map is, or that it is built on as an atlas is, if any."""
    gtm = getattr(model, "gtm_", model)
    return gtm if isinstance(gtm, GTM) and hasattr(gtm, "n_components_") else None


def gtm_of(model: object, what: str = "This") -> GTMModel:
    """Return the grid and the parameters of a map's GTM, which `what` cannot do without."""
    if (gtm := gtm_behind(model)) is None:
        found = "another tool's" if model is None else f"made by {type(model).__name__}"
        raise InputError(f"{what} needs a GTM's nodes, and this map is {found}. Fit gtm.")
    return fitted_map(gtm).model
