"""A finished search, as a checkpoint keeps it."""

import json

import numpy as np
from msgspec import to_builtins

from latchhmm.atomic import write_text
from latchhmm.data.moments import Examples
from latchhmm.errors import InputError
from latchhmm.forecast.folds import with_weights
from latchhmm.forecast.learning import FitResult
from latchhmm.forecast.select import Finished
from latchhmm.latches import serialising
from latchhmm.reading.folder.job import damaged
from latchhmm.stored import Count, Finite, Record, checked

NAME = "searched.json"


class _Finished(Record):
    measured: dict
    model: dict
    n_proposed: Count


class _Searched(Record):
    chosen: _Finished
    baseline: _Finished
    holds_out: bool
    saving: Finite
    size_curve: list[tuple[Count, Finite]]
    is_doubtful: bool
    shares: list[Finite] | None


def write(path: str, result: FitResult) -> None:
    chosen, baseline = (
        _Finished(serialising.to_json(one.measured), serialising.to_json(one.model), one.n_proposed)
        for one in (result.chosen, result.baseline)
    )
    shares = None if result.shares is None else result.shares.tolist()
    about = result.held_out is not None, result.saving, result.size_curve, result.is_doubtful
    record = _Searched(chosen, baseline, *about, shares)
    write_text(path, json.dumps(to_builtins(record, enc_hook=np.generic.item)))


def read(path: str, examples: Examples, held_out: np.ndarray) -> FitResult:
    """The examples are not kept, since the same seed draws them again."""
    try:
        with open(path, "rb") as stream:
            record = checked(json.load(stream), _Searched, path)
        chosen, baseline = (
            Finished(
                serialising.rules_from_json(one.measured),
                serialising.rules_from_json(one.model),
                one.n_proposed,
            )
            for one in (record.chosen, record.baseline)
        )
    except (ValueError, InputError):
        raise damaged(path) from None
    return FitResult(
        chosen,
        baseline,
        with_weights(examples, examples.weights - held_out * record.holds_out),
        with_weights(examples, held_out) if record.holds_out else None,
        record.saving,
        record.size_curve,
        record.is_doubtful,
        None if record.shares is None else np.array(record.shares),
    )
