"""Fast maps of very large data sets, on threads, Dask or MPI."""

import lazy_loader

__version__ = "0.2.0"

# The public names are listed in __init__.pyi. Each is imported on first use, so that
# `import salsa_dr` and `salsa-dr --help` stay quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
