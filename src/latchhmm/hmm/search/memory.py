"""Refusing, before any work, a shape that exact training could not hold in memory."""

import os
from bisect import bisect_left
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from latchhmm.errors import InputError
from latchhmm.hmm import limits
from latchhmm.hmm.search.shapes import Shapes
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Component, Structure

_ASSUMED_BYTES = 8 * 2**30  # where the system will not say
_COPIES = 6  # of each table: parameters, their lanes, counts, and the next parameters


def check_fits(shapes: Shapes, steps: Steps, n_runs: int, count_name: str, size_name: str) -> None:
    """The error says what would fit, in terms of the caller's names for its two settings."""
    budget = memory_bytes() // 2
    counted = "n_free" if shapes.n_latches == 0 else "n_latches"
    count = getattr(shapes, counted) or min(2, shapes.most_latches)
    size = shapes.n_values or 3

    def fits(count: int, size: int) -> bool:
        trial = replace(shapes, **{counted: count, "n_values": size})  # type: ignore[arg-type]
        n_latches = trial.n_latches or 0
        if n_latches + trial.n_free > limits.COMPONENTS:
            return False
        latches, free = Component(trial.kind, size), Component("free", size)
        structure = Structure((latches,) * n_latches + (free,) * trial.n_free)
        is_allowed = limits.is_within_limits(structure, steps.n_inputs)
        return is_allowed and bytes_needed(structure, steps, n_runs) <= budget

    def named(count: int, size: int) -> str:
        if not count_name:
            return f"{size_name}={size}"
        return f"{count_name}={count}, {size_name}={size}"

    if fits(count, size):
        return
    counts = range(1, min(count, limits.COMPONENTS) + 1)
    sizes = range(2, min(size, limits.VALUES) + 1)
    most_count = bisect_left(counts, True, key=lambda n: not fits(n, size))
    fewer = count if fits(count, 2) else 1
    most_size = bisect_left(sizes, True, key=lambda n: not fits(fewer, n)) + 1
    options = [named(most_count, size)] if most_count else []
    if 1 < most_size < size:
        options.append(named(fewer, most_size))
    if options and counted == "n_latches":
        options.append('inference="approximate"')
    advice = "fewer distinct symbols" if not options else " or ".join(f"({o})" for o in options)
    raise InputError(
        f"{named(count, size)} is too large for memory, with {steps.n_inputs:,} input symbols, "
        f"{steps.n_outputs:,} output symbols and {n_runs:,} restarts. What would fit: {advice}"
    )


def bytes_needed(structure: Structure, steps: Steps, n_runs: int) -> int:
    output_cells = steps.n_contexts * steps.n_outputs * structure.n_states
    cells = limits.table_cells(structure, steps.n_inputs) + output_cells
    return 8 * _COPIES * cells * max(n_runs, 4)


def memory_bytes() -> int:
    """The machine's memory, or its container's if that is less."""
    total = _ASSUMED_BYTES
    with suppress(AttributeError, ValueError, OSError):
        total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(ValueError, OSError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total
