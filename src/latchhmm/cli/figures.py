"""Figures of quality as lines of text, for `fit` and `evaluate`."""

from collections.abc import Sequence
from typing import Any

MOST_CLASSES = 20
_BAR_WIDTH = 24


def quality_text(quality: dict[str, Any]) -> str:
    auc = "" if quality["auc"] is None else f", AUC {_share(quality['auc'])}"
    return f"accuracy {_share(quality['accuracy'])}, log-loss {quality['log_loss']:.4f}{auc}"


def class_lines(classes: Sequence[dict[str, Any]]) -> list[str]:
    shown = sorted(classes, key=lambda entry: -entry["cases"])[:MOST_CLASSES]
    rows = [
        [f"{c['cases']:,}", _share(c["precision"]), _share(c["recall"]), str(c["class"])]
        for c in shown
    ]
    lines = _table(["count", "precision", "recall", "class"], rows)
    if len(classes) > len(shown):
        lines.append(f"  and {len(classes) - len(shown):,} more, which --json lists")
    return lines


def prefix_lines(prefixes: Sequence[dict[str, Any]]) -> list[str]:
    rows = [[f"{p['events']:,}", f"{p['cases']:,}", _share(p["auc"]), ""] for p in prefixes]
    title = "AUC after the first events, of the cases that have as many:"
    return [title, *_table(["events", "cases", "AUC", ""], rows)]


def size_lines(curve: Sequence[Sequence[float]], cases: str) -> list[str]:
    worst = max(loss for _, loss in curve) or 1.0
    rows = [
        [f"{n_latches:,.0f}", f"{loss:.4f}", "#" * round(_BAR_WIDTH * loss / worst)]
        for n_latches, loss in curve
    ]
    return [f"Quality against size, on {cases}:", *_table(["latches", "log-loss", ""], rows)]


def _share(value: float | None) -> str:
    """Only a perfect figure reads as 1."""
    return "-" if value is None else f"{value if value == 1 else min(value, 0.9999):.4f}"


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    """Columns of numbers, and a last one of text."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return [
        "  ".join(["", *map(str.rjust, row[:-1], widths), row[-1].replace("\n", "\\n")]).rstrip()
        for row in (header, *rows)
    ]
