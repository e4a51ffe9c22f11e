"""What a monitor needs to know of a classifier, from the estimator or straight from its file."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from latchhmm.errors import InputError
from latchhmm.explain.evidence import Evidence
from latchhmm.model import file
from latchhmm.model.parameters import Model
from latchhmm.reading.cells import as_text
from latchhmm.reading.log import EventLog
from latchhmm.reading.schema import LogSchema
from latchhmm.words import listed, quoted


@dataclass(frozen=True)
class Watched:
    model: Model
    schema: LogSchema
    evidence: dict[str, Any] | None
    is_early: bool

    @classmethod
    def of(cls, source: Any, like: EventLog | None) -> Self:
        if isinstance(source, str | os.PathLike):
            _, settings, model, _, reading, evidence = file.read(source)
        elif hasattr(source, "model_"):
            model, reading, evidence = source.model_, source.reading_, source.evidence_
            settings = vars(source)
        else:
            raise InputError(
                f"a monitor needs a fitted classifier or its file, not {quoted(source)}"
            )
        if model.output.n_contexts != 1:
            raise InputError(
                "this model has an output at every step. A monitor needs one that labels cases"
            )
        if like is not None and not isinstance(like, EventLog):
            raise InputError(f"like must be an EventLog, not {type(like).__name__}")
        schema = LogSchema.from_json(reading or {}) if like is None else like.schema
        return cls(model, schema, evidence, bool(settings.get("early")))

    @property
    def meaning(self) -> str:
        if self.is_early:
            return "This model was trained for early warning: it forecasts how a case will end."
        return (
            'This model was not trained for early warning, so a probability means "if the case '
            'ended now". To forecast how a running case will end, fit with --early.'
        )

    @cached_property
    def codes(self) -> dict[Any, int]:
        """Lines hold text, so an input such as 7 also answers to "7"."""
        own = {symbol: code for code, symbol in enumerate(self.model.input_symbols)}
        return {_spelt(symbol): code for symbol, code in own.items()} | own

    def positions(self, positive: Any) -> np.ndarray:
        """Of the classes that are named, or else of the model's own classes of interest."""
        if positive is None:
            return np.array(Evidence.of(self.model, self.evidence).positive, np.int64)
        classes = self.model.output_symbols
        own = {symbol: position for position, symbol in enumerate(classes)}
        known = {form(symbol): at for form in (str, _spelt) for symbol, at in own.items()} | own
        is_several = isinstance(positive, list | set | np.ndarray) or (
            isinstance(positive, tuple) and positive not in known
        )
        names = list(positive) if is_several else [positive]
        if unknown := [name for name in names or [positive] if not _is_in(name, known)]:
            raise InputError(
                f"--positive {quoted(unknown[0])} is not a class. "
                f"The classes are: {listed(classes)}"
            )
        return np.unique([known[name] for name in names]).astype(np.int64)


def _spelt(symbol: Any) -> Any:
    return tuple(map(_spelt, symbol)) if isinstance(symbol, tuple) else as_text(symbol)


def _is_in(name: Any, known: dict[Any, int]) -> bool:
    try:
        return name in known
    except TypeError:
        return False
