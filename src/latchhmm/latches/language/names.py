"""How events and classes are named in a sentence."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError, LatchWarning
from latchhmm.hmm.model import BlockModel
from latchhmm.words import CLOSE, OPEN, capitalised, joined, listed, spelled_out

_MOST_LISTED = 5
_OWN_WORDS = {"a", "an", "and", "event", "known", "no", "not", "or", "the", "unknown"}


class Names:
    """The names of a model's symbols. `descriptions` is keyed by events, or by their text."""

    def __init__(
        self,
        model: BlockModel,
        descriptions: Mapping[Any, Any] | None = None,
        columns: Iterable[str] = (),
    ) -> None:
        if descriptions is not None and not hasattr(descriptions, "items"):
            kind = type(descriptions).__name__
            raise InputError(f"names must be a dict from events to descriptions, not {kind}")
        self._descriptions = {} if descriptions is None else dict(descriptions.items())
        self.events = self._distinct(model.input_symbols, self.of)
        self.classes = self._distinct(model.output_symbols, _as_text)
        self._columns = set(columns)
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
            rest = f"one of {n_more:,} more" if last == "or" else f"{n_more:,} more"
            parts[_MOST_LISTED - 1 :] = [rest]
        return joined(parts, last)


def _as_text(symbol: Symbol) -> str:
    text = _crossed(map(_as_text, symbol)) if isinstance(symbol, tuple) else str(symbol)
    return spelled_out(text)


def _crossed(parts: Iterable[str]) -> str:
    return " + ".join(filter(None, parts))
