"""The templates, and the filters that put names and figures into them as text."""

import re

import jinja2
import numpy as np
from markupsafe import Markup, escape

from latchhmm.latches.language.quantities import rough_amount, rough_duration
from latchhmm.words import CLOSE, OPEN, capitalised, counted, percent, shortened, spelled_out

_LONGEST_NAME = 160


def _sentence(text: str) -> Markup:
    """Set the names apart. Everything stays text."""
    parts = re.split(f"{OPEN}(.*?){CLOSE}", text)
    return Markup().join(_name(part) if i % 2 else escape(part) for i, part in enumerate(parts))


def _name(name: str) -> Markup:
    """A short name stays on one line, and a long one flows with the sentence."""
    tag = '<code class="long">{}</code>' if len(name) > 28 else "<code>{}</code>"
    return Markup(tag).format(shortened(name, _LONGEST_NAME))


def _figure(value: float | None, kind: str, is_duration: bool) -> str:
    """A digit more near perfection, which only perfection rounds to."""
    if value is None:
        return "\u2013"
    if kind in ("mae", "rmse"):
        return rough_amount(value, is_duration, 3)
    if kind == "log_loss":
        return f"{value:.{4 if value < 0.1 else 3}f}"
    digits, value = (4, min(value, 0.9999)) if 0.99 < value < 1 else (3, value)
    return f"{value:.{digits - 2}%}" if kind == "accuracy" else f"{value:.{digits}f}"


def templates(is_duration: bool = False) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("latchhmm.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "sentence": _sentence,
        "figure": lambda value, kind: _figure(value, kind, is_duration),
        "capitalised": capitalised,
        "duration": lambda seconds: "\u2013" if seconds is None else rough_duration(seconds),
        "amount": lambda value: rough_amount(value, is_duration, 3),
        "short": lambda text, most=_LONGEST_NAME: shortened(spelled_out(str(text)), most),
        "percent": lambda share: "\u2013" if share is None else percent(share),
        "number": lambda value: f"{round(value):,}",
        "counted": lambda value, noun: counted(round(value), noun),
        "median": lambda values: f"{float(f'{np.median(values):.3g}'):,.10g}",
    }
    return environment
