import numpy as np
import polars as pl
import pytest

from latchhmm import LatchClassifier, LatchWarning, read_events
from latchhmm.forecast.evidence.leaks import emptied, filled_columns
from latchhmm.forecast.evidence.leaky_columns import leaky_columns

N, STEPS = 400, 5
CASE, STEP = np.divmod(np.arange(N * STEPS), STEPS)
RNG = np.random.default_rng(0)
REFUNDED, LUCK = RNG.random(N) < 0.3, RNG.random(N)
AMOUNT = RNG.uniform(5, 500, N).round(2)
AGE = RNG.exponential(3600, (N, STEPS)).cumsum(axis=1).round()
AGE -= AGE[:, :1]
LEFT = AGE[:, -1:] - AGE
EVENT = np.where(
    STEP == STEPS - 1,
    np.where(REFUNDED, "Refund", "Close")[CASE],
    RNG.choice(list("ABC"), N * STEPS),
)
FORECAST = {"outcome": "Refund", "end": "Close"}


def log_with(column, **options):
    column = np.ravel(column) if np.size(column) > N else column[CASE]
    frame = {"case": CASE, "event": EVENT, "time": 3600.0 * CASE + AGE.ravel(), "x": column}
    frame = pl.DataFrame(frame).fill_nan(None)
    return read_events(frame, **({"use_all": True} | options))


def is_accused(column, **options):
    return [leak.names for leak in leaky_columns(log_with(column, **options).examples())] == [["x"]]


LEAKS = {
    "an amount or 0": AMOUNT * REFUNDED,
    "an amount that is often not filled in": AMOUNT * (REFUNDED & (LUCK < 0.6)),
    "an amount or nothing": np.where(REFUNDED, AMOUNT, np.nan),
    "the final status": np.where(REFUNDED, "refunded", np.where(LUCK < 0.5, "kept", "gifted")),
    "a reason": np.where(REFUNDED & (LUCK < 0.8), np.where(LUCK < 0.4, "broken", "late"), ""),
    "the hours to the refund": np.where(REFUNDED[:, None], LEFT / 3600, 100 * LUCK[:, None]),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_column_that_was_filled_in_afterwards_is_named(name):
    assert is_accused(LEAKS[name], **FORECAST)


@pytest.mark.parametrize("column", [LEFT / 86_400, (AGE[:, -1] / 600).round()])
def test_the_time_that_remains_or_the_whole_duration_gives_the_remaining_time_away(column):
    assert is_accused(column, remaining_time=True, end=["Close", "Refund"])


HONEST = {
    "a strong sign": np.where(REFUNDED ^ (LUCK < 0.04), "phone", "web"),
    "a kind of case that is never refunded": np.where(~REFUNDED & (LUCK < 0.7), "gift", "goods"),
    "a sure sign at a later event": np.where(REFUNDED[CASE] & (STEP == 3), AMOUNT[CASE], np.nan),
    "who did each step": np.where(EVENT == "Refund", "finance", "shop"),
}


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_column_is_not(name):
    assert not is_accused(HONEST[name], **FORECAST)


def test_a_fit_leaves_it_out_unless_it_is_asked_for():
    model = LatchClassifier(random_state=0, n_jobs=1)
    with pytest.warns(LatchWarning) as caught:
        model.fit(log_with(AMOUNT * REFUNDED, **FORECAST))
    assert "column 'x' is left out" in str(caught[0].message)
    assert model.model_.columns == ()
    assert model.fit(log_with(AMOUNT * REFUNDED, use="x", **FORECAST)).model_.columns == ("x",)


def test_a_column_that_is_empty_where_it_was_filled_in_training_is_reported():
    def events(column):
        return log_with(column, use="x", **FORECAST).coded

    filled = filled_columns(events(AMOUNT), ["x"])
    (message,) = emptied(filled, events(np.where(LUCK < 0.05, AMOUNT, np.nan)))
    assert "--exclude x" in message
    assert list(emptied(filled, events(np.where(LUCK < 0.7, AMOUNT, np.nan)))) == []
    of_b = events(np.where(EVENT == "B", AMOUNT[CASE], np.nan))
    before_any_b = of_b.where(of_b.codes != of_b.symbols.index("B"))
    assert list(emptied(filled_columns(of_b, ["x"]), before_any_b)) == []


@pytest.mark.filterwarnings("ignore:column .x. is used as asked")
def test_a_question_mark_is_as_empty_as_a_blank():
    names = np.where(LUCK < 0.5, "desk 1", "desk 2")
    trained, scored = (log_with(x, use="x", **FORECAST).coded for x in (names, np.full(N, "?")))
    assert len(list(emptied(filled_columns(trained, ["x"]), scored))) == 1
