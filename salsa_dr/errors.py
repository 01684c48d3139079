"""The errors that salsa_dr raises on purpose. Each message names a cause and a remedy."""

import signal


class SalsaError(Exception):
    """A failure whose message is enough: the command prints no traceback for it."""


class InputError(SalsaError, ValueError):
    """A mistake in the data, a parameter or a path."""


class StoreError(InputError):
    """A store that is missing, unfinished, damaged, in use or of the wrong kind."""


#: The signals that ask a run to stop. A queue warns with SIGUSR1, which Windows does not have.
STOP_SIGNALS = [one for one in signal.Signals if one.name in ("SIGINT", "SIGTERM", "SIGUSR1")]


class Interrupted(KeyboardInterrupt):
    """A signal asked the run to save its work and stop."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.signal = signal.Signals(number)


def some_of(names: list[str], most: int = 12) -> str:
    """List names, leaving out the middle of a long list."""
    return ", ".join(names if len(names) <= most else [*names[: most - 2], "...", names[-1]])
