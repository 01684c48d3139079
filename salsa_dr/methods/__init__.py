"""The estimators: parameters, validation, and a fit that is a short recipe."""
