"""Small pieces of the messages about a log."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import SupportsIndex


@dataclass
class Remarks:
    """What reading has to say: `notes` join the summary line, and `warnings` stand alone."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def counted(number: SupportsIndex, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quoted(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:76]}...{text[-1]}"


def listed(values: Iterable[object], most: int = 12) -> str:
    values = list(values)
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + rest


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def duration_text(seconds: float) -> str:
    """In the largest unit that measures it exactly."""
    for unit, size in ("d", 86400), ("h", 3600), ("m", 60):
        if seconds >= size and seconds % size == 0:
            return f"{seconds // size:.0f}{unit}"
    return f"{seconds:.10g}s"
