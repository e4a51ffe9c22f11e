"""How events and classes are named in a sentence.

A sentence marks each name with two control characters. No name keeps one, so a page can set
names apart, and no name can pass for part of the sentence.
"""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError, LatchWarning
from latchhmm.model.parameters import Model
from latchhmm.model.triggers import Value
from latchhmm.words import listed

OPEN, CLOSE = "\x02", "\x03"
_MOST_LISTED = 5
_OWN_WORDS = {"a", "an", "and", "event", "known", "no", "not", "or", "the", "unknown"}
# What a terminal would obey, what XML forbids, and the marks that reverse the direction of text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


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


class Names:
    """The names of a model's symbols. `descriptions` is keyed by events, or by their text."""

    def __init__(self, model: Model, descriptions: Mapping[Any, Any] | None = None) -> None:
        if descriptions is not None and not hasattr(descriptions, "items"):
            kind = type(descriptions).__name__
            raise InputError(f"names must be a dict from events to descriptions, not {kind}")
        self._descriptions = {} if descriptions is None else dict(descriptions.items())
        self.events = self._distinct(model.input_symbols, self.of)
        self.classes = self._distinct(model.output_symbols, _as_text)
        triggers = (test.latch.set_by for rule in model.rules for test in rule.tests)
        self._columns = {trigger.column for trigger in triggers if isinstance(trigger, Value)}
        undescribed = self._distinct(model.input_symbols, _as_text)
        if descriptions is not None and self.events == undescribed:
            message = f"the names describe none of the model's events: {listed(undescribed, 3)}"
            warnings.warn(message, LatchWarning, stacklevel=1)

    def of(self, symbol: Symbol) -> str:
        for key in symbol, _as_text(symbol):
            if key in self._descriptions:
                return spelled_out(str(self._descriptions[key]))
        if isinstance(symbol, tuple):
            return _crossed(map(self.of, symbol))
        return _as_text(symbol)

    @staticmethod
    def _distinct(symbols: Sequence[Symbol], name: Any) -> list[str]:
        texts = list(map(name, symbols))
        uses = Counter(texts)
        return [
            text if uses[text] == 1 else f"{text} ({spelled_out(repr(symbol))})"
            for symbol, text in zip(symbols, texts, strict=True)
        ]

    def event(self, code: int) -> str:
        return OPEN + self.events[code] + CLOSE

    def label(self, y: int) -> str:
        """A bare number would be lost among a sentence's figures."""
        name = self.classes[y]
        return name if re.search(r"[^\W\d_]", name) else f"class {name}"

    def any_of(self, codes: Sequence[int]) -> str:
        """No codes stand for all."""
        n_others = len(self.events) - len(codes)
        if not codes:
            return "event"
        if len(codes) > _MOST_LISTED > n_others:
            others = sorted(set(range(len(self.events))).difference(codes))
            return f"event other than {self.any_of(others)}" if others else "event"
        if len(codes) > _MOST_LISTED:
            first = ", ".join(map(self.event, codes[: _MOST_LISTED - 1]))
            return f"{first} or one of {len(codes) - _MOST_LISTED + 1:,} more"
        return joined(list(map(self.event, codes)), "or")

    def one_of(self, codes: Sequence[int]) -> str:
        """The same, where no word such as "any" stands before it."""
        text = self.any_of(codes)
        return text if text.startswith(OPEN) else f"{'any' if text == 'event' else 'an'} {text}"

    def capitalised(self, sentence: str) -> str:
        """A column that begins it keeps its spelling."""
        return sentence if sentence.partition(" ")[0] in self._columns else capitalised(sentence)

    def term(self, text: str) -> str:
        """A column or a category. One plain word needs no marks."""
        is_plain = re.fullmatch(r"\w+", text) and text not in _OWN_WORDS
        return text if is_plain else OPEN + spelled_out(text) + CLOSE

    def terms(self, texts: Sequence[str], last: str = "or") -> str:
        parts = list(map(self.term, texts))
        if len(parts) > _MOST_LISTED:
            n_more = len(parts) - _MOST_LISTED + 1
            parts[_MOST_LISTED - 1 :] = ["one of " * (last == "or") + f"{n_more:,} more"]
        return joined(parts, last)


def _as_text(symbol: Symbol) -> str:
    text = _crossed(map(_as_text, symbol)) if isinstance(symbol, tuple) else str(symbol)
    return spelled_out(text)


def _crossed(parts: Iterable[str]) -> str:
    return " + ".join(filter(None, parts))
