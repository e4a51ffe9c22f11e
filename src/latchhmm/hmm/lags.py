"""Earlier outputs as covariates of later ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latchhmm.data.events import ABSENT
from latchhmm.hmm.emissions import Emission
from latchhmm.hmm.observations import Observations

Source = tuple[type[Emission], tuple[str, ...]]
"""An output's kind, and the names of its columns."""


def regressors(sources: Sequence[Source], outputs: Sequence[np.ndarray]) -> np.ndarray:
    """(steps, regressors): what each step's outputs give to later steps."""
    pairs = zip(sources, outputs, strict=True)
    columns = [own for (kind, names), y in pairs for own in kind.regressors(y, names).values()]
    return np.column_stack(columns)


def lag_names(sources: Sequence[Source], lags: int) -> tuple[str, ...]:
    """Of the covariates that `with_lags` adds."""
    names = [name for kind, own in sources for name in kind.regressors(np.zeros(0), own)]
    return tuple(f"{name} lag {lag}" for lag in range(1, lags + 1) for name in names)


def with_lags(data: Observations, sources: Sequence[Source], lags: int) -> Observations:
    """With more emission covariates, which are NaN where the earlier output is missing or would
    come before the sequence. The outputs of such a step are given, but not scored."""
    if not lags:
        return data
    now = regressors(sources, data.outputs)
    ages = np.arange(len(now)) - data.offsets[:-1].repeat(np.diff(data.offsets))
    earlier = np.hstack(
        [
            np.where(ages[:, None] >= lag, np.roll(now, lag, axis=0), np.nan)
            for lag in range(1, lags + 1)
        ]
    )
    lacks_one, outputs = np.isnan(earlier).any(axis=1), [y.copy() for y in data.outputs]
    for y in outputs:
        y[lacks_one] = np.nan if y.dtype.kind == "f" else ABSENT
    covariates = np.hstack([data.emission_covariates, earlier])
    return replace(data, outputs=tuple(outputs), emission_covariates=covariates)
