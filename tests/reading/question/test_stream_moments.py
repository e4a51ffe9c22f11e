"""The moments of streams against a plain reference, which replays the log up to each one."""

import math
from collections import Counter

import numpy as np
import polars as pl
import pytest

from latchhmm import read_events
from latchhmm.reading.question import streams

pytestmark = pytest.mark.filterwarnings("ignore:--ignore")
SETTINGS = [
    {"window": 20},
    {"gap": 10},
    {"window": 20, "gap": 10, "end": "E"},
    {"window": 10, "gap": 20, "within": 15, "lead": 5},
    {"gap": 10, "end": "E", "within": 30},
]


def random_lines(seed, n=120):
    rng = np.random.default_rng(seed)
    names = rng.choice(list("abXEi"), n, p=[0.4, 0.35, 0.1, 0.07, 0.08]).tolist()
    times = np.cumsum(rng.choice([0, 1, 2, 5, 30], n, p=[0.2, 0.3, 0.25, 0.2, 0.05])).tolist()
    return list(zip(rng.choice(["h1", "h2"], n).tolist(), names, times, strict=True))


def read(lines, **options):
    frame = pl.DataFrame(lines, schema=["case", "event", "time"], orient="row")
    label = {} if "incidents" in options else {"outcome": "X", "recurring": False}
    return read_events(frame, time_format="seconds", ignore="i", **label, **options)


def history(lines, now, window=None, gap=None, end=None, **_):
    seen = []
    for name, time in [*(line for line in lines if line[1] <= now), ("i", now)]:
        if seen and time - seen[-1][1] > (gap or math.inf):
            seen = []
        if name == end or (name == "X" and not window):
            seen = []
        elif name not in "Xi":
            seen.append((name, time))
    return "".join(name for name, _ in seen)


def listing(log):
    found = log.examples()
    assert (np.diff(found.moments.case) >= 0).all()
    is_outcome = np.array(found.classes)[found.targets] != "other"
    assert (is_outcome == (found.outcome_id >= 0)).all()
    left = [None if math.isnan(seconds) else seconds for seconds in found.seconds_left]
    hosts = [log.subjects[subject] for subject in found.histories.subject[found.history]]
    seen = map("".join, found.moments.prefixes())
    return list(zip(hosts, found.moments.now, seen, left, strict=True))


@pytest.mark.parametrize("options", SETTINGS, ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_each_moment_has_the_events_and_the_future_of_the_reference(options, seed):
    lines = random_lines(seed)
    log = read(lines, **options)
    horizon, lead = log.schema.horizon, options.get("lead", 0)
    for host, now, seen, left in (found := listing(log)):
        own = [line[1:] for line in lines if line[0] == host]
        wait = min((t - now for name, t in own if name == "X" and t > now), default=math.inf)
        assert seen == history(own, now, **options)
        assert left == (pytest.approx(wait) if wait <= horizon else None)
        assert wait >= lead
        assert now + horizon <= lines[-1][2]
    assert len(found) > lines[-1][2] / log.schema.spacing


def test_incidents_are_forecast_and_clear_nothing():
    lines = [("h", "ab"[time % 2], time) for time in range(100)]
    found = listing(read(lines, gap=10, incidents=[30, 200]))
    assert all((left is not None) == (20 <= now < 30) for _, now, _, left in found)
    assert all(len(seen) == int(now) + 1 for _, now, seen, _ in found)


def test_a_sign_just_before_its_outcome_has_a_moment():
    lines = [("h", name, 5000 * i + t) for i in range(30) for name, t in [("a", 0), ("X", 2)]]
    found = listing(read(lines, window=3000))
    assert sum(left == 2 for *_, left in found) == 29


def test_the_clock_has_no_phase():
    lines = [("h", "aX"[time % 100 == 0], time) for time in range(0, 100_000, 10)]
    moments = read(lines, window=100).examples().moments
    counts, _ = np.histogram(moments.now[~moments.is_at_event] % 10, 5, (0, 10))
    assert counts.min() > 0.8 * counts.max()


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_folds_share_out_the_moments(options):
    log = read(random_lines(0), **options)
    order = np.random.default_rng(0).permutation(len(log))
    assert Counter(listing(log[order[::2]]) + listing(log[order[1::2]])) == Counter(listing(log))


def test_a_window_is_predicted_with_a_look_back_into_earlier_ones():
    lines = [("h", "ab"[time % 3 % 2], time) for time in range(200)]
    log = read([*lines, ("h", "X", 200)], window=20)
    for part in log, log[[7, 2, 3, 0, 9]]:
        moments = part.moments()
        assert (np.diff(moments.case) >= 0).all()
        lasts = part.times[part.coded.offsets[1:] - 1]
        assert moments.now.tolist() == np.where(part.status == "open", 200, lasts).tolist()
        for now, seen in zip(moments.now.astype(int), moments.prefixes(), strict=True):
            assert seen[-30:] == [name for _, name, _ in lines[: now + 1]][-30:]


def test_groups_are_stretches_of_time_common_to_the_streams():
    found = read(random_lines(0, 3000), window=20).examples()
    in_time = np.argsort(found.moments.now, kind="stable")
    assert (np.diff(found.groups[in_time]) >= 0).all()
    assert np.ptp(found.moments.now[found.groups == 5]) == pytest.approx(5 * 40, abs=2)


def test_too_many_moments_thin_the_silences_first(monkeypatch):
    lines = [("h", "aaaX"[i % 4], i // 40 * 5000 + i % 40 * 3) for i in range(800)]
    every = read(lines, window=10).examples()
    monkeypatch.setattr(streams, "MOST_BY_THE_CLOCK", 4000)
    monkeypatch.setattr(streams, "MOST_IN_QUIET", 800)
    some = read(lines, window=10).examples()
    assert len(some) < 5000 < len(every) / 15
    assert some.weights.sum() == pytest.approx(len(every), rel=0.01)
    assert some.weights[some.targets == 0].sum() == pytest.approx(sum(every.targets == 0), rel=0.1)
