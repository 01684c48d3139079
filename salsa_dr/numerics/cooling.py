"""The cooling scheduler: which temperature comes next, for any annealed method."""

from dataclasses import dataclass

import numpy as np

DEFAULT_RATES = {"adaptive": 0.7, "exponential": 0.95, "linear": 0.95}
_UNSPLIT = 1.25  # a part whose critical temperature is below this times T has yet to split fully
_FROZEN = 0.12  # with less of the mass than this in such parts, cooling slowly gains nothing


@dataclass(frozen=True)
class Transitions:
    """The critical temperature of each part of a model (a node, a cluster), and its mass."""

    temperatures: np.ndarray
    mass: np.ndarray


@dataclass(frozen=True)
class Cooling:
    """A schedule from `start` down to `final`.

    - "exponential" multiplies the temperature by `rate`.
    - "linear" covers `1 - rate` of the whole way at each step.
    - "adaptive" moves to the next critical temperature below `rate` times the present one, and
      no further than two such steps. Once nearly every part has split, it goes straight to `final`.
    """

    kind: str
    start: float
    final: float = 1.0
    rate: float | None = None

    @property
    def needs_transitions(self) -> bool:
        return self.kind == "adaptive"

    def after(self, temperature: float, transitions: Transitions | None = None) -> float:
        """Return the temperature that follows this one. Adaptive cooling needs `transitions`."""
        rate = self.rate or DEFAULT_RATES[self.kind]
        following = rate * temperature
        if self.kind == "linear":
            following = temperature - (1 - rate) * (self.start - self.final)
        elif self.kind == "adaptive" and transitions is not None and transitions.mass.size:
            critical, mass = transitions.temperatures, transitions.mass
            if mass[critical < _UNSPLIT * temperature].sum() < _FROZEN * mass.sum():
                return self.final
            if (below := critical[critical < following]).size:
                following = max(float(below.max()), rate * following)
        reached = following - self.final <= 1e-9 * (self.start - self.final)
        return self.final if reached else following

    def past_split(self, temperature: float, transitions: Transitions) -> float:
        """Return the temperature a step below the next split, however far off that is."""
        hottest = min(temperature, float(transitions.temperatures.max()))
        return (self.rate or DEFAULT_RATES[self.kind]) * hottest
