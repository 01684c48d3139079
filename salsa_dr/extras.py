"""Optional libraries, whose absence is an error that says how to install them."""

from importlib import import_module

from salsa_dr.errors import InputError


def require_extra(library: str, extra: str, purpose: str) -> None:
    try:
        import_module(library)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {library} ({error}). Install the extra '{extra}': "
            f"pip install '.[{extra}]'"
        ) from None
