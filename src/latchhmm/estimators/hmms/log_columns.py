"""The columns of a log as an HMM's outputs and covariates, and how well it forecasts them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from latchhmm.data.events import ABSENT, UTC_OFFSET, Column, Events
from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError, warn
from latchhmm.forecast.evidence.quality import Quality
from latchhmm.forecast.scoring import positions
from latchhmm.hmm import queries
from latchhmm.hmm.arguments import Columns
from latchhmm.hmm.emissions import EMISSIONS, Emission
from latchhmm.hmm.emissions.design import Covariates
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import NO_INPUTS, is_given
from latchhmm.hmm.queries import HMMQuery
from latchhmm.hmm.regression import covariates_in, has_regressions
from latchhmm.reading.decoding.columns import find_column
from latchhmm.reading.log import EventLog
from latchhmm.words import counted, listed, quoted


class Roles(NamedTuple):
    """What the columns of a log are to an HMM."""

    inputs: tuple[Symbol, ...] | None  # those of a fitted model
    outputs: Sequence[str]
    kinds: Sequence[str]  # of each of `outputs`
    symbols: Sequence[Sequence[Symbol]]  # the same, as far as a fitted model has them
    covariates: tuple[Covariates, Covariates]  # of the transitions, and of the emissions

    @classmethod
    def to_learn(
        cls, log: EventLog, outputs: Sequence[str], kinds: Sequence[str], acting_on: str | None
    ) -> "Roles":
        """Every other column is a covariate of the "transitions", the "emissions", or both."""
        outputs = [find_column(name, list(log.coded.columns)) or name for name in outputs]
        every, none = Covariates(_covariate_names(log, outputs)), Covariates()
        of_moves = none if acting_on == "emissions" else every
        of_outputs = none if acting_on == "transitions" else every
        return cls(None, outputs, kinds, [()] * len(kinds), (of_moves, of_outputs))

    @classmethod
    def of_model(cls, model: SequenceModel) -> "Roles":
        own = [(name, e.kind, e.symbols) for e in model.emissions for name in e.columns]
        names, kinds, symbols = zip(*own, strict=True)
        return cls(model.input_symbols, names, kinds, symbols, covariates_in(model))

    def are_outputs_in(self, log: EventLog) -> bool:
        found = (find_column(name, list(log.coded.columns)) for name in self.outputs)
        return log.coded_outputs is not None or all(found)

    def keywords(self, log: EventLog) -> dict[str, Any]:
        """X, Y and the covariates, as the methods of an HMM take them."""
        events, (of_moves, of_outputs) = log.coded, self.covariates
        if self.inputs == NO_INPUTS or (self.inputs is None and not _has_inputs(log)):
            events = Events(NO_INPUTS, np.zeros_like(events.codes), events.offsets)
        return {
            "X": spelled(events, self.inputs or ()),
            "Y": self._outputs(log) if self.are_outputs_in(log) else None,
            "transition_covariates": _covariates_of(log, of_moves.names, of_moves.centres),
            "emission_covariates": _covariates_of(log, of_outputs.names, of_outputs.centres),
        }

    def query(self, model: SequenceModel, log: EventLog, n_jobs: int | None) -> HMMQuery:
        roles = self._replace(covariates=covariates_in(model))
        return HMMQuery.of(model, n_jobs, **roles.keywords(log))

    def _outputs(self, log: EventLog) -> Columns:
        events = log.coded
        if log.coded_outputs is not None:
            return Columns(None, [spelled(log.coded_outputs, self.symbols[0])], events.offsets)
        found = [find_column(name, list(events.columns)) or name for name in self.outputs]
        columns: list[Any] = []
        for name, kind, known in zip(found, self.kinds, self.symbols, strict=True):
            if kind == "categorical":
                columns.append(spelled(_symbols(events.columns[name], events.offsets), known))
            else:
                columns.append(_in_range(log, name, kind))
        return Columns(tuple(found), columns, events.offsets)


def forecasts_of(query: HMMQuery) -> list[np.ndarray]:
    """As the paper's, a model of tables forecasts from the inputs alone. Any other also has the
    outputs before each step."""
    if has_regressions(query.model):
        return queries.forecasts(query)
    return queries.forecasts(query._replace(has_outputs=False))


def measured(query: HMMQuery) -> dict[str, Any]:
    """The log-likelihood, and under `emissions` each output's figures: beside it too, for one."""
    model, data, n_unseen = query.model, query.data, int(query.is_unseen.sum())
    if not data.has_output.any():
        known = [symbol for part in model.emissions for symbol in part.symbols]
        cause = f"the model knows {listed(known, 5)}, but the data has only {query.unseen}"
        raise InputError(cause if n_unseen else "the data has no output to measure the model by")
    rows = [
        row
        for part, y, forecast in zip(
            model.emissions, data.outputs, forecasts_of(query), strict=True
        )
        for row in (_of_symbols if part.symbols else _of_numbers)(part, y, forecast)
    ]
    if n_unseen:
        is_mistake = len(rows) == 1 and "accuracy" in rows[0]
        use = "Accuracy counts them as mistakes, and the other" if is_mistake else "The"
        warn(
            f"the model never saw {query.unseen} ({counted(n_unseen, 'output')}). "
            f"{use} figures leave them out"
        )
        if is_mistake:
            rows[0]["accuracy"] *= 1 - n_unseen / query.n_outputs
    total = queries.log_likelihoods(query._replace(is_unseen=np.zeros_like(query.is_unseen))).sum()
    figures = {"cases": len(data), "outputs": query.n_outputs, "log_likelihood": float(total)}
    alone = {key: value for key, value in rows[0].items() if key != "name" and len(rows) == 1}
    return alone | figures | {"unknown_labels": n_unseen, "emissions": rows}


def _of_symbols(part: Emission, y: np.ndarray, forecasts: np.ndarray) -> list[dict[str, Any]]:
    given = is_given(y)
    row = {"name": part.name, "outputs": int(given.sum())}
    if not given.any():
        return [row]
    quality = Quality.of(forecasts[given], y[given])
    shares = {"accuracy": quality.accuracy, "log_loss": quality.log_loss, "auc": quality.auc}
    return [row | shares | {"confusion": quality.confusion.tolist()}]


def _of_numbers(part: Emission, y: np.ndarray, forecasts: np.ndarray) -> list[dict[str, Any]]:
    rows = []
    for name, errors in zip(part.columns, np.atleast_2d(part.errors(forecasts, y).T), strict=True):
        errors = errors[~np.isnan(errors)]
        rows.append({"name": name, "outputs": len(errors)})
        if len(errors):
            rows[-1] |= {
                "mae": float(abs(errors).mean()),
                "rmse": float(np.sqrt((errors**2).mean())),
            }
    return rows


def _has_inputs(log: EventLog) -> bool:
    """A table with no column of events is read with its cases for them."""
    return log.schema.event != (log.schema.case,)


def spelled(events: Events, known: Sequence[Symbol]) -> Events:
    """A file's "7" becomes a model's number 7."""
    pairs = zip(events.symbols, positions(events.symbols, known).tolist(), strict=True)
    return replace(events, symbols=tuple(own if code < 0 else known[code] for own, code in pairs))


def _covariate_names(log: EventLog, outputs: Sequence[str]) -> tuple[str, ...]:
    """A column of categories has a covariate, `column=category`, for each but the first."""
    names: list[str] = []
    for name, column in log.coded.columns.items():
        if name not in (*outputs, UTC_OFFSET):
            own = column.categories
            names += [name] if own is None else [f"{name}={category}" for category in own[1:]]
    return tuple(names)


def _covariates_of(
    log: EventLog, names: tuple[str, ...], centres: Sequence[float] = ()
) -> Columns | None:
    """An event that never has a value takes its mean, or the model's `centres`. No other may lack
    one, since to guess it would change the result without a word."""
    events, columns = log.coded, []
    for j, name in enumerate(names):
        column, values = _covariate(events, name)
        is_missing = np.isnan(values)
        is_gap = is_missing & (
            np.isin(events.codes, events.codes[~is_missing]) | (not _has_inputs(log))
        )
        if is_gap.any() or is_missing.all():
            raise InputError(
                f"column {quoted(column)} has no value at {_place(log, int(is_gap.argmax()))}. "
                "A covariate is needed at every step of the events that have it: fill it in, or "
                "do not use it"
            )
        columns.append(np.where(is_missing, centres[j] if centres else np.nanmean(values), values))
    return Columns(names, columns, events.offsets) if names else None


def _covariate(events: Events, name: str) -> tuple[str, np.ndarray]:
    """The column that it comes from, and its values."""
    if own := find_column(name, list(events.columns)):
        return own, _numbers(events.columns[own], own)
    for own, column in events.columns.items():
        if column.categories is not None and name.startswith(f"{own}="):
            return own, 1 - column.recode([name[len(own) + 1 :]])
    raise InputError(f"the model needs the covariate {quoted(name)}: name its column with --use")


def _in_range(log: EventLog, name: str, kind: str) -> np.ndarray:
    numbers = _numbers(log.coded.columns[name], name)
    is_bad, wanted = EMISSIONS[kind].refuses(numbers)
    if is_bad.any():
        step = int(is_bad.argmax())
        raise InputError(
            f"column {quoted(name)} has {numbers[step]:g} at {_place(log, step)}, "
            f"but a {kind} output must be {wanted}"
        )
    return numbers


def _place(log: EventLog, step: int) -> str:
    case = int(log.coded.owners[step])
    return f"step {step - log.coded.offsets[case] + 1:,} of case {quoted(log.cases[case])}"


def _numbers(column: Column, name: str) -> np.ndarray:
    if column.categories is None:
        return column.values
    try:
        numbers = np.array([*map(float, column.categories), np.nan])
    except ValueError as error:
        raise InputError(f"column {quoted(name)} must hold numbers: {error}") from None
    return numbers[np.nan_to_num(column.values, nan=-1).astype(np.int64)]


def _symbols(column: Column, offsets: np.ndarray) -> Events:
    is_given, codes = ~np.isnan(column.values), np.full(len(column.values), ABSENT, np.int32)
    values, codes[is_given] = np.unique(column.values[is_given], return_inverse=True)
    names = column.categories
    texts = (f"{value:.15g}" if names is None else names[int(value)] for value in values)
    return Events(tuple(texts), codes, offsets)
