"""The formats of output files, by the endings of their names. The command's help imports this."""

from salsa_dr.errors import InputError

TABLES = (".csv", ".csv.gz", ".tsv", ".tsv.gz", ".parquet")
STRUCTURE_FILES = (".sdf", ".sdf.gz", ".xlsx")  # tables that show their molecules
PICTURES = (".html", ".png", ".svg", ".pdf", ".jpg")


def ending_of(path: object, *endings: str) -> str:
    """Return which of `endings` an output's name has, or refuse it."""
    for ending in endings:
        if str(path).lower().rstrip("/").endswith(ending):
            return ending
    raise InputError(f"{path} names no format: end its name in one of {', '.join(endings)}.")
