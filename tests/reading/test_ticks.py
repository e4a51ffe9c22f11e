"""The moments of streams against a plain reference, which replays the log up to each tick."""

import math
from collections import Counter

import numpy as np
import polars as pl
import pytest

from latchhmm import read_events
from latchhmm.reading.assembling import ticks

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
    label = {} if "incidents" in options else {"outcome": "X"}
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


def reference(lines, options):
    sight = options.get("window") or options["gap"]
    horizon, lead = options.get("within", sight), options.get("lead", 0)
    spacing = min(sight, horizon - lead) / 10
    for host in dict.fromkeys(line[0] for line in lines):
        own = [line[1:] for line in lines if line[0] == host]
        first = next(time for name, time in own if name not in ("X", "i", options.get("end")))
        for now in np.arange(0, lines[-1][2] - horizon + 1e-9, spacing).tolist():
            left = min((t - now for name, t in own if name == "X" and t > now), default=math.inf)
            if now >= first and left >= lead:
                yield now, history(own, now, **options), left if left <= horizon else None


def listing(log):
    found = log.examples()
    assert (np.diff(found.moments.case) >= 0).all()
    is_outcome = np.array(found.classes)[found.targets] != "other"
    assert (is_outcome == (found.outcome_id >= 0)).all()
    left = [None if math.isnan(seconds) else seconds for seconds in found.seconds_left]
    return list(zip(found.moments.now, map("".join, found.moments.prefixes()), left, strict=True))


@pytest.mark.parametrize("options", SETTINGS, ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_ticks_are_those_of_the_reference(options, seed):
    lines = random_lines(seed)
    assert listing(read(lines, **options)) == list(reference(lines, options))


def test_incidents_are_forecast_and_clear_nothing():
    lines = [("h", "ab"[time % 2], time) for time in range(100)]
    found = {now: rest for now, *rest in listing(read(lines, gap=10, incidents=[30, 200]))}
    assert [found[now][1] for now in (19, 20, 29, 30)] == [None, 10, 1, None]
    assert (len(found[35][0]), max(found)) == (36, 89)


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_folds_share_out_the_ticks(options):
    log = read(random_lines(0), **options)
    order = np.random.default_rng(0).permutation(len(log))
    assert Counter(listing(log[order[::2]]) + listing(log[order[1::2]])) == Counter(listing(log))


def test_a_window_is_predicted_with_a_look_back_into_earlier_ones():
    lines = [("h", "ab"[time % 3 % 2], time) for time in range(200)]
    log = read([*lines, ("h", "X", 200)], window=20)
    for part in log, log[[7, 2, 3, 0, 9]]:
        moments = part.moments()
        assert (np.diff(moments.case) >= 0).all()
        assert moments.now.tolist() == part.times[part.coded.offsets[1:] - 1].tolist()
        for now, seen in zip(moments.now.astype(int), moments.prefixes(), strict=True):
            assert seen[-30:] == [name for _, name, _ in lines[: now + 1]][-30:]


def test_groups_are_stretches_of_time_common_to_the_streams():
    found = read(random_lines(0, 3000), window=20).examples()
    in_time = np.argsort(found.moments.now, kind="stable")
    assert (np.diff(found.groups[in_time]) >= 0).all()
    assert np.ptp(found.moments.now[found.groups == 5]) == pytest.approx(5 * 40, abs=2)


def test_too_many_ticks_thin_the_silences_first(monkeypatch):
    lines = [("h", "aaaX"[i % 4], i // 40 * 5000 + i % 40 * 3) for i in range(800)]
    every = read(lines, window=10).examples()
    monkeypatch.setattr(ticks, "MOST_TICKS", 4000)
    monkeypatch.setattr(ticks, "QUIET_TICKS", 800)
    some = read(lines, window=10).examples()
    assert len(some) < 4100 < len(every) / 20
    assert some.weights.sum() == pytest.approx(len(every), rel=0.01)
    assert some.weights[some.targets == 0].sum() == pytest.approx(sum(every.targets == 0), rel=0.1)
