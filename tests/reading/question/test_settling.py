"""What reading works out about a question that leaves it open."""

import numpy as np
import polars as pl
import pytest

from benchmarks.open_cases import DAY, EXPORT_DAY, START, claims, customers, routine, table
from latchhmm import InputError, LatchClassifier, LatchWarning, read_events

CLAIM = {"outcome": "Refund", "end": "Close"}
IS_EXPORTED = pl.col("time") <= START + EXPORT_DAY * DAY


def whole(refund_days, close_days):
    return claims(np.random.default_rng(0), 2000, refund_days, close_days)


def day(log, seconds):
    return (seconds - START.astype(int)) / DAY


def rate_at_the_start(log, among=slice(None)):
    examples = log[among].examples()
    is_first = examples.moments.is_at_event & (examples.moments.seen == 1)
    return np.mean(examples.targets[is_first] == examples.classes.index("Refund"))


@pytest.mark.parametrize(("refund_days", "close_days"), [(10, 40), (20, 5)])
def test_the_horizon_holds_nearly_all_outcomes_and_running_cases_bias_nothing(
    refund_days, close_days
):
    log = read_events(whole(refund_days, close_days).filter(IS_EXPORTED), **CLAIM)
    assert 2 * refund_days <= log.schema.horizon / DAY <= 3 * refund_days
    assert rate_at_the_start(log) == pytest.approx(0.3, abs=0.03)
    n_recent = np.sum(log.starts[0] > log.period.as_of - log.schema.horizon)
    assert f"{n_recent:,} cases too recent to learn from" in log.summary


def test_nothing_is_dropped_where_every_case_has_ended():
    log = read_events(whole(10, 40), **CLAIM)
    assert log.period.is_complete
    assert log.examples().n_groups == len(log)


def test_an_export_of_closed_cases_alone_is_not_taken_for_a_complete_one():
    rows = whole(20, 5).filter(IS_EXPORTED.all().over("case"))
    assert rate_at_the_start(read_events(rows, **CLAIM)) == pytest.approx(0.3, abs=0.03)


def test_a_log_that_is_too_short_says_so_and_what_to_ask():
    rows = whole(100, 100).filter(IS_EXPORTED)
    with pytest.warns(LatchWarning, match="The forecast is only of those within 60d"):
        read_events(rows, **CLAIM)
    with pytest.raises(InputError, match=r"Ask instead with --within \d+d"):
        LatchClassifier().fit(read_events(rows, **CLAIM, within="117d"))


def test_stray_dates_do_not_move_the_end():
    rows = whole(10, 10).filter(IS_EXPORTED)
    strays = rows[:3].with_columns(pl.col("time").dt.offset_by("1y"), case=-pl.col("case") - 1)
    with pytest.warns(LatchWarning, match="apart from 3 stray dates"):
        log = read_events(pl.concat([rows, strays]), **CLAIM)
    assert log.period.as_of == read_events(rows, **CLAIM).period.as_of


def test_as_of_gives_the_export_of_that_day():
    rows = whole(10, 10)
    found = read_events(rows, as_of="2024-03-01", **CLAIM)
    cut = rows.filter(pl.col("time") <= np.datetime64("2024-03-01", "us"))
    assert found.sequences == read_events(cut, **CLAIM).sequences
    assert day(found, found.period.as_of) == 60
    with pytest.raises(InputError, match="before the log's first event"):
        read_events(rows, as_of="2023-03-01", **CLAIM)


def test_an_outcome_recurs_if_most_cases_that_have_it_have_it_again():
    orders = customers(np.random.default_rng(0), 500).filter(IS_EXPORTED)
    assert read_events(orders, outcome="Order").schema.recurring
    rows = whole(10, 10)
    twice = pl.concat([rows, rows.filter(event="Refund")])
    assert not read_events(twice, **CLAIM).schema.recurring
    assert read_events(twice, recurring=True, **CLAIM).schema.recurring


def machines(first_watched=0):
    """Of 20 machines over a year, each with an event a day and a failure every 40."""
    rng, starts, stops = np.random.default_rng(0), np.zeros(20), np.full(20, 365.0)
    machine, _, days = routine(rng, starts + first_watched, stops, mean_wait=40)
    return table(routine(rng, starts, stops, mean_wait=1), (machine, "Failure", days))


def test_few_long_cases_are_streams_with_a_horizon_in_which_a_sign_can_show():
    question = read_events(machines(), outcome="Failure").schema.question
    assert (question.judged, question.look_back) == ("stream", None)
    assert 1 <= question.horizon / DAY <= 3


@pytest.mark.parametrize("options", [{}, {"window": "2d"}, {"group": "site"}], ids=str)
def test_the_time_before_outcomes_were_recorded_is_not_learnt_from(options):
    rows = machines(first_watched=200).with_columns(site=pl.col("case") % 10)
    log = read_events(rows, outcome="Failure", within="2d", **options)
    assert day(log, log.examples().moments.now.min()) == pytest.approx(200, abs=8)
    assert "since no outcome was recorded for so long" in log.summary


def test_a_burst_of_outcomes_is_one_incident():
    rows = machines()
    failures = rows.filter(event="Failure")
    echoes = [failures.with_columns(pl.col("time") + pl.duration(seconds=s)) for s in (20, 45, 70)]
    log = read_events(pl.concat([rows, *echoes]), outcome="Failure", window="2d")
    outcomes = log.histories().outcomes
    assert outcomes.starts_incident(log.schema.burst).sum() == len(failures)
    assert read_events(rows, outcome="Failure", window="2d").schema.burst is None


@pytest.mark.parametrize("end", [None, "Close"])
def test_where_each_case_has_its_own_clock_none_is_silent_until_the_end_of_another(end):
    seconds = pl.col("time").dt.epoch("s")
    rows = whole(10, 10).filter(IS_EXPORTED).with_columns(seconds - seconds.min().over("case"))
    log = read_events(rows, outcome="Refund", end=end)
    assert log.schema.horizon is None
    assert read_events(rows, like=log).moments().is_at_event.all()
