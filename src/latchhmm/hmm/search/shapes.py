"""The structures that a search may try, and those in which it may return its result."""

from dataclasses import dataclass

from latchhmm.hmm.em import reshaping
from latchhmm.hmm.search.tuning import MOST_AUTO_ARCS, MOST_AUTO_LATCHES, MOST_AUTO_VALUES
from latchhmm.hmm.structure import Component, Kind, Structure


@dataclass(frozen=True)
class Shapes:
    """The structures that a search may return. None leaves a size to the search."""

    n_latches: int | None = None
    n_values: int | None = None
    kind: Kind = "latch"
    n_free: int = 0
    max_latches: int | None = None

    @classmethod
    def of(
        cls,
        n_latches: int | str,
        n_values: int | str,
        soft: bool,
        n_free: int,
        max_latches: int | None = None,
    ) -> "Shapes":
        """From an estimator's settings, in which a size may be "auto"."""
        count, size = (None if n == "auto" else int(n) for n in (n_latches, n_values))
        return cls(count, size, "soft" if soft else "latch", int(n_free), max_latches)

    def structure(self, *sizes: int) -> Structure:
        free = [Component("free", self.n_values or 3)] * self.n_free
        return Structure.of(*(Component(self.kind, size) for size in sizes), *free)

    @property
    def is_fixed(self) -> bool:
        return self.n_latches is not None and self.n_values is not None

    @property
    def most_latches(self) -> int:
        if self.n_latches is not None:
            return self.n_latches
        return min(self.max_latches or MOST_AUTO_LATCHES, MOST_AUTO_LATCHES)

    @property
    def first(self) -> Structure:
        """The structure that discovery begins with."""
        n_latches = min(2, self.most_latches) if self.n_latches is None else self.n_latches
        return self.structure(*[self.n_values or 3] * n_latches)

    def holding(self, structure: Structure) -> Structure | None:
        """The structure in which to return a model of this one; None if it is too large."""
        sizes = [size for kind, size in structure.components if kind != "free"]
        if len(sizes) > self.most_latches:
            return None
        sizes += [2] * ((self.n_latches or 0) - len(sizes))
        home = self.structure(*(self.n_values or size for size in sizes))
        return None if reshaping.places(structure, home) is None else home

    def ladder(self, n_inputs: int) -> list[Structure]:
        """Structures to try from scratch, cheapest first."""
        if not self.most_latches:
            return [self.first]
        widest = min(n_inputs + 1, MOST_AUTO_VALUES)
        sizes = [(1, widest), (2, 3), (3, 2), (4, 2), (3, 3), (2, 5), (4, 3)]
        ladder = {self.first}
        for n_latches, n_values in sizes:
            n_values = min(n_values, self.n_values or n_values)
            ladder.add(self.structure(*[n_values] * min(n_latches, self.most_latches)))
        fitting = (s for s in ladder if s.n_arcs <= max(MOST_AUTO_ARCS, self.first.n_arcs))
        return sorted(fitting, key=lambda structure: (structure.n_arcs, structure.sizes))
