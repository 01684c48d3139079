"""The structured record of a run that each store keeps."""

import platform
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from salsa_dr import __version__
from salsa_dr.execution.executor import Executor, Usage

_LIBRARIES = ("numpy", "scipy", "numba", "sklearn", "zarr", "rdkit", "distributed", "mpi4py")


class RunRecord:
    """Make one when a run starts, and call `finish` when it ends."""

    def __init__(self, executor: Executor, action: str) -> None:
        self._executor, self._action = executor, action
        self._began, self._before = datetime.now(UTC), Usage(**vars(executor.usage))

    def finish(self, parameters: Mapping[str, object], input_identity: object) -> dict[str, Any]:
        """Return the record as JSON. Its times cover this run, not one that it resumed."""
        usage, before = vars(self._executor.usage), vars(self._before)
        loaded = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
        return {
            "action": self._action,
            "started": self._began.isoformat(timespec="seconds"),
            "versions": {"salsa_dr": __version__, "python": platform.python_version(), **loaded},
            "parameters": parameters,
            "input": input_identity,
            "engine": self._executor.engine,
            "workers": self._executor.n_workers,
            "seconds": round((datetime.now(UTC) - self._began).total_seconds(), 3),
            **{name: round(usage[name] - before[name], 3) for name in usage},
        }
