"""Small pieces of messages and sentences."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import SupportsIndex

OPEN, CLOSE = "\x02", "\x03"
"""A sentence marks each name with these. No name keeps one, so a page can set names apart, and no
name can pass for part of the sentence."""

# What a terminal would obey, what XML forbids, and the marks that reverse the direction of text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Tally:
    """A remark with a count, such as `3 cases left out`, which the parts of a log can add up."""

    number: int
    noun: str
    after: str
    before: str = ""
    examples: str = ""  # those of the first part serve for all

    def __str__(self) -> str:
        return (
            f"{self.before} {counted(self.number, self.noun)} {self.after}{self.examples}".strip()
        )


@dataclass
class Remarks:
    """What reading has to say: `notes` join the summary line, and `warnings` stand alone."""

    notes: list[str | Tally] = field(default_factory=list)
    warnings: list[str | Tally] = field(default_factory=list)
    unused: dict[str, str] = field(default_factory=dict)  # columns left out, and why

    def add(self, other: "Remarks") -> None:
        self.notes += other.notes
        self.warnings += other.warnings
        self.unused |= other.unused


def added_up(remarks: Iterable[str | Tally]) -> list[str]:
    """Each remark once, in words. Tallies of the same thing become one."""
    merged: dict[object, str | Tally] = {}
    for remark in remarks:
        key = remark if isinstance(remark, str) else (remark.before, remark.noun, remark.after)
        first = merged.get(key)
        if isinstance(first, Tally) and isinstance(remark, Tally):
            merged[key] = replace(first, number=first.number + remark.number)
        else:
            merged[key] = remark
    return list(map(str, merged.values()))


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


def spelled_out(text: str) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def unmarked(sentence: str, mark: str = "`") -> str:
    return sentence.replace(OPEN, mark).replace(CLOSE, mark)


def capitalised(sentence: str) -> str:
    """For the product's own words. See `Names.capitalised` for those of a rule."""
    return sentence[:1].upper() + sentence[1:]


def joined(parts: Sequence[str], last: str) -> str:
    return f"{', '.join(parts[:-1])} {last} {parts[-1]}" if len(parts) > 1 else parts[0]


def shortened(text: str, most: int) -> str:
    """Without its middle, since long names often differ only at the end."""
    tail = most // 3
    return text if len(text) <= most else f"{text[: most - tail - 1]}…{text[-tail:]}"


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if share < 5e-10 or share > 1 - 5e-10:
        return f"{abs(share):.0%}"
    if share < 0.0005 or share >= 0.9995:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.0%}" if 0.0995 <= share < 0.985 else f"{share:.1%}"
