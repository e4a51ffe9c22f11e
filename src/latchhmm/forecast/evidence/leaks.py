"""Ways in which a log can give its answers away, so that good figures would mean nothing."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

import numpy as np

from latchhmm.data.events import Column, Events
from latchhmm.data.moments import Examples
from latchhmm.data.symbols import Symbol
from latchhmm.forecast.evidence.contrast import dense
from latchhmm.forecast.evidence.late import name_of
from latchhmm.forecast.evidence.performance import losses
from latchhmm.forecast.evidence.rates import Size
from latchhmm.latches.model import RuleModel
from latchhmm.latches.prediction import predict
from latchhmm.reading.schema import LogSchema
from latchhmm.stored import Count, Record
from latchhmm.words import counted, listed, percent, quoted, spelled_out

_LEAST_CASES = 10
_NEARLY_ALWAYS = 0.95
# The share of the labels' entropy that the last event may leave, to give them away. Events that
# mostly come last are endings, and need to tell less. Honest logs leave over 0.9.
_LEFT_BY_ENDINGS, _LEFT_BY_ANY = 0.7, 0.1
_LEAST_COPIES = 0.2  # of the held-out cases
_BEGINNING = 8  # events
_MOST_NAMED = 8
_PLACEHOLDERS = {"?", "-", "--", "none", "unknown", "missing", "tbd"}  # categories that mean blank
_EMPTIED = 0.25  # of how often a column was filled in training


class Leak(Record):
    # Only files of versions 1 and 2 have "with outcome".
    kind: Literal["with outcome", "before outcome", "last event", "copies", "column"]
    names: list[str]  # of the events, or of the column
    share: Size
    cases: Count
    cure: str  # what to do about it

    def __str__(self) -> str:
        names, share, many = listed(self.names, _MOST_NAMED), percent(self.share), self.names[1:]
        cases, times = counted(self.cases, "case"), counted(self.cases, "time")
        fault = {
            "column": f"column {names} is left out, as it gives the answer away in {share} of "
            f"{cases}: it was probably filled in afterwards",
            "with outcome": f"{names} {'are' if many else 'is'} recorded together with the "
            f"outcome ({share} of {times}), and so cannot warn of it",
            "before outcome": f"{names} {'come' if many else 'comes'} directly before the outcome "
            f"({share} of {times}), and may be part of it",
            "last event": f"the last event gives the label away in {share} of {cases}: {names}",
            "copies": f"{share} of {cases} held out are copies of training cases, and the model "
            "does not do as well on the others, so its figures flatter it",
        }[self.kind]
        return spelled_out(f"{fault}. {self.cure}")


class Filled(Record):
    """The events that mostly had a value in a column when the model learnt, and how often."""

    events: list[Count]
    share: Size


def filled_columns(events: Events, names: Iterable[str]) -> dict[str, Filled]:
    totals, found = np.bincount(events.codes + 1)[1:], {}
    for name in names:
        is_known = _is_filled(events.columns[name])
        counts = np.bincount(events.codes[is_known] + 1, minlength=len(totals) + 1)[1:]
        if len(codes := np.flatnonzero(2 * counts > totals)):
            found[name] = Filled(codes.tolist(), float(counts[codes].sum() / totals[codes].sum()))
    return found


def _is_filled(column: Column) -> np.ndarray:
    names = enumerate(column.categories or ())
    blanks = [code for code, name in names if name.lower() in _PLACEHOLDERS]
    return ~np.isnan(column.values) & ~np.isin(column.values, blanks)


def emptied(filled: Mapping[str, Filled], events: Events) -> Iterator[str]:
    """Warnings for the columns that these cases lack, at the very events that had them in training.
    `filled` is the evidence's, and the events are in the model's codes."""
    for name, usual in filled.items():
        codes, share = usual.events, usual.share
        if name not in events.columns:
            continue
        rows = np.flatnonzero(np.isin(events.codes, codes))
        n_known = np.count_nonzero(_is_filled(events.columns[name])[rows])
        n_cases = len(np.unique(events.owners[rows]))
        # By chance, so many cases would seldom all lack it.
        if n_known < _EMPTIED * share * len(rows) and (1 - share) ** n_cases < 1e-3:
            yield (
                f"column {quoted(name)} was filled in {percent(share)} of its events in training, "
                f"but is in {percent(n_known / len(rows))} of them here. If it is filled in "
                "afterwards, these answers cannot be trusted: fit again with "
                f"--exclude {shlex.quote(name)}"
            )


def leaks(
    examples: Examples,
    schema: LogSchema | None,
    measured: RuleModel,
    baseline: RuleModel,
    is_held_out: np.ndarray | None,
) -> list[Leak]:
    """In all of a log's examples. The models saw none of those that the booleans mark."""
    question, schema = examples.question, schema or LogSchema()
    found = [*_before_outcome(examples, schema)]
    if question.judged != "stream":
        if question.judged == "end" and examples.classes:
            found += _last_events(examples, schema)
        if is_held_out is not None and is_held_out.any():
            found += _copies(examples, measured, baseline, is_held_out)
    return found


def _before_outcome(examples: Examples, schema: LogSchema) -> Iterator[Leak]:
    """With times, no moment that the outcome follows at once is an example. Without them, an event
    that is part of the outcome cannot be told from a sure sign of it."""
    moments, events = examples.moments, examples.events
    if examples.seconds_left is not None or examples.steps_left is None:
        return
    lasts = events.offsets[moments.case] + moments.seen - 1
    is_with = np.isin(np.arange(len(events.codes)), lasts[examples.steps_left == 0])
    n_symbols, is_known = len(events.symbols), events.codes >= 0
    together, total = (
        np.bincount(events.codes[marked], minlength=n_symbols)
        for marked in (is_with & is_known, is_known)
    )
    codes = np.flatnonzero((together >= _LEAST_CASES) & (together >= _NEARLY_ALWAYS * total))
    if len(codes):
        symbols = [events.symbols[code] for code in codes[np.argsort(-total[codes], kind="stable")]]
        yield Leak(
            "before outcome",
            list(map(name_of, symbols)),
            float(together[codes].sum() / total[codes].sum()),
            int(total[codes].sum()),
            f"Give {_ignoring(symbols, schema)}",
        )


def _last_events(examples: Examples, schema: LogSchema) -> Iterator[Leak]:
    """Events that tell the label when they come last, if together they tell much of it."""
    moments, events, n_classes = examples.moments, examples.events, len(examples.classes)
    n_symbols, is_known = len(events.symbols), events.codes >= 0
    ends = np.where(moments.seen > 0, events.offsets[moments.case] + moments.seen - 1, -1)
    last = np.append(events.codes, -1)[ends] % (n_symbols + 1)
    table = np.zeros((n_symbols + 1, n_classes))
    np.add.at(table, (last, examples.targets), 1)
    sizes = table.sum(axis=1)
    occurrences = np.bincount(events.codes[is_known], minlength=n_symbols + 1)
    tells = (table.max(axis=1) >= _NEARLY_ALWAYS * sizes) & (sizes >= _LEAST_CASES)
    tells &= (occurrences > 0) & (np.median(moments.seen) > 1)  # One event is no ending.
    everything = _entropy(table.sum(axis=0, keepdims=True))
    for named, most in (tells & (2 * sizes > occurrences), _LEFT_BY_ENDINGS), (tells, _LEFT_BY_ANY):
        left = _entropy(table[named]) + _entropy(table[~named].sum(axis=0, keepdims=True))
        if left < most * everything:
            symbols = [events.symbols[code] for code in np.argsort(-sizes) if named[code]]
            cure = f"Give {_ignoring(symbols, schema)}, or judge each case earlier with --at-step"
            share = float(sizes[named].sum() / len(examples))
            yield Leak("last event", list(map(name_of, symbols)), share, len(examples), cure)
            return


def _copies(
    examples: Examples, measured: RuleModel, baseline: RuleModel, is_held_out: np.ndarray
) -> Iterator[Leak]:
    """Short cases are often equal by nature. Those count neither as copies nor against them."""
    events, case = examples.events, examples.moments.case
    held, trained = np.unique(case[is_held_out]), np.unique(case[~is_held_out])
    beginnings = events.take(np.arange(len(events)), np.minimum(events.lengths, _BEGINNING))
    for compared in beginnings, events:  # The first is quick, and mostly settles it.
        digests = compared.digests()
        is_known = np.isin(digests, digests[trained])
        if is_known[held].mean() < _LEAST_COPIES:
            return
    is_copy = is_known & (_surprise(events) > np.log(100 * len(events)))
    if is_copy[held].mean() < _LEAST_COPIES:
        return
    scored = examples.take(np.flatnonzero(is_held_out))
    blind, own = (losses(predict(one, scored.moments), scored) for one in (baseline, measured))
    on_copies, on_new = ((blind - own)[marks[case[is_held_out]]] for marks in (is_copy, ~is_known))
    is_flattered = on_copies.sum() > 3 * np.linalg.norm(on_copies)
    if is_flattered and (len(on_new) < _LEAST_CASES or on_new.mean() < on_copies.mean() / 4):
        cure = "Remove the copies, or hold out the latest cases with --split time"
        yield Leak("copies", [], float(is_copy[held].mean()), len(held), cure)


def _surprise(events: Events) -> np.ndarray:
    """(cases,): in nats, to a Markov chain of the log's own events."""
    codes, owners = events.codes.astype(np.int64) + 1, events.owners
    previous = np.where(np.diff(owners, prepend=-1) == 0, np.roll(codes, 1) + 1, 0)
    pair = dense(previous * (len(events.symbols) + 1) + codes)
    chances = np.bincount(pair)[pair] / np.bincount(previous)[previous]
    return np.bincount(owners, -np.log(chances), len(events))


def _entropy(table: np.ndarray) -> float:
    """The total, in nats, of each row's counts."""
    shares = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    return float(-(table * np.log(np.maximum(shares, 1e-300))).sum())


def _ignoring(symbols: list[Symbol], schema: LogSchema) -> str:
    names = list(map(name_of, symbols[:_MOST_NAMED]))
    if schema.raw:  # The flag takes an expression, and a template has masks in its text.
        names = [re.escape(max(re.split("<[^<>]*>", name), key=len).strip()) for name in names]
    return " ".join(f"--ignore {shlex.quote(name)}" for name in names)
