"""TRANSITION: the old spellings, until their users have switched."""

from salsa_dr.metrics.forms import as_words, coordinates, in_form, is_objects  # noqa: F401
from salsa_dr.metrics.metrics import as_metric as Measure  # noqa: F401
