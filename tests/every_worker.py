"""The command, made to spread even the smallest pass over all its ranks or workers."""

import sys

from salsa_dr.cli.main import main
from salsa_dr.execution import spreading


def spread_everything():
    spreading.processes_that_pay = len
    if "dask" in sys.argv:
        from salsa_dr.execution import dask_engine

        dask_engine.PASS_OVERHEAD_SECONDS = -float("inf")


if __name__ == "__main__":
    spread_everything()
    main()
