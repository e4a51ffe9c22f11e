from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest

from latchhmm import read_events
from latchhmm.estimators.folder import reading_options
from latchhmm.forecast.shards import shard_sums, shards
from latchhmm.forecast.shards.opening import Placement, open_folder
from latchhmm.forecast.shards.shard_sums import Sums
from latchhmm.forecast.shards.shards import Chances, Marked, Room, StoredExamples, class_totals
from tests import folders

REFUND = {"outcome": "Refund", "end": "Close"}
CRASH = {"outcome": "Crash", "window": "20m", "within": "10m"}


@pytest.fixture(autouse=True)
def small(monkeypatch):
    folders.shrink(monkeypatch)


@contextmanager
def opened(path, **options):
    placement = Placement(None, 1, None, None, lambda *_: None)
    with open_folder([path], reading_options(options), None, "required", placement) as folder:
        assert len(folder.store.shards) > 2
        yield folder


def counted(folder, by="random"):
    return StoredExamples.counted(folder.store, folder.runner, 0, False, by)


def assert_equal(found, expected):
    assert (found.classes, found.question) == (expected.classes, expected.question)
    for one, other, names in (
        (found, expected, ["targets", "weights", "groups", "seconds_left", "steps_left"]),
        (found.moments, expected.moments, ["case", "seen", "now"]),
        (found.events, expected.events, ["symbols", "codes", "offsets", "times", "columns"]),
    ):
        for name in names:
            np.testing.assert_equal(getattr(one, name), getattr(other, name), name)


@pytest.mark.parametrize(
    ("log", "options"),
    [
        ("orders", REFUND | {"within": "3h", "lead": "90m", "use_all": True}),
        ("orders", REFUND | {"at_age": "150m"}),
        ("orders", {"slower_than": "6h", "at_step": 2}),
        ("orders", {"remaining_time": True, "use": "amount"}),
        ("hosts", CRASH),
        ("hosts", {"incidents": "incidents.csv", "gap": "8m"}),
    ],
    ids=str,
)
def test_shards_join_into_the_examples_that_memory_gives(tmp_path, monkeypatch, log, options):
    monkeypatch.chdir(tmp_path)
    path = getattr(folders, log)(tmp_path / "log")
    pl.read_parquet(path).filter(event="Crash").drop("event").write_csv("incidents.csv")
    expected = read_events(sorted(path.iterdir()), **options)
    with opened(path, **options) as folder:
        joined, data = shards.whole_log(folder.store, folder.runner), counted(folder)
    assert joined.cases == expected.cases
    assert_equal(joined.examples(), expected.examples())
    # Each shard of a stream thins the moments at its own common events.
    tolerance = 0.01 if log == "hosts" else 0
    assert data.weights == pytest.approx(class_totals(expected.examples()), rel=tolerance)


def test_a_moment_is_drawn_by_its_own_class_whatever_its_case_does_later(tmp_path):
    """Refunded cases are short, and have moments of both classes."""
    with opened(folders.orders(tmp_path / "log", 6000), **REFUND, within="2h") as folder:
        data = counted(folder)
        chances = Chances(case=np.array([0.8, 0.2]), moment=np.array([0.9, 0.5]))
        drawn = Marked.joined([data.drawn(chances, shard) for shard in folder.store.shards])
        everything = Marked.joined([data.marked(shard) for shard in folder.store.shards])

    def by_stage(examples):
        weights = examples.weights / class_totals(examples)[examples.targets]
        return np.bincount(examples.moments.seen.clip(max=6) * 2 + examples.targets, weights, 14)

    assert by_stage(drawn.examples) == pytest.approx(by_stage(everything.examples), abs=0.04)
    shares = class_totals(drawn.examples) / data.weights
    assert shares == pytest.approx(chances.case * chances.moment, rel=0.1)


def test_a_streams_sample_keeps_what_its_moments_can_see_and_no_more(tmp_path):
    def recent(examples, rows):
        prefixes = examples.moments.take(rows).prefixes()
        ages = examples.moments.now[rows][prefixes.owners] - prefixes.times
        return list(prefixes.where(ages <= 2400))

    with opened(folders.hosts(tmp_path / "log"), **CRASH) as folder:
        marked = counted(folder).marked(folder.store.shards[0])
    rows = np.arange(0, len(marked.examples), 150)
    taken = marked.where(np.isin(np.arange(len(marked.examples)), rows)).examples
    assert recent(taken, np.arange(len(rows))) == recent(marked.examples, rows)
    assert len(taken.events.codes) < len(marked.examples.events.codes) / 2


@pytest.mark.parametrize("by", ["random", "time"])
def test_all_streams_hold_out_the_same_stretches(tmp_path, by):
    with opened(folders.hosts(tmp_path / "log"), **CRASH) as folder:
        data = counted(folder, by)
        examples, marks = Marked.joined([data.marked(shard) for shard in folder.store.shards])
    assert marks.mean() == pytest.approx(0.2, abs=0.04)
    assert not set(examples.groups[marks]) & set(examples.groups[~marks])
    now = examples.moments.now
    assert (now[marks].min() > now[~marks].max()) == (by == "time")


def test_sums_over_a_sample_give_each_class_its_exact_share(tmp_path, monkeypatch):
    monkeypatch.setattr(shard_sums, "REFIT", Room(700, 10**9, 2000))
    with opened(folders.orders(tmp_path / "log"), **REFUND) as folder:
        data = counted(folder)
        sums = Sums(data, set(), folder.runner)
        [totals] = sums.of_all(lambda examples: (class_totals(examples),))
    assert sums.sample < 900
    assert totals / totals.sum() == pytest.approx(data.weights / data.weights.sum())
