"""How the fixtures were made, from synthetic logs: version 1 of the formats by commit ce9881b,
and version 2 by commit 989fbcb.

    PYTHONPATH=RELEASE/src python -m tests.released.make

They stand for files that users hold, so they are never made again. Only missing ones are written.
"""

import contextlib
import json
import os
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

import latchhmm
from tests.released import observing
from tests.released.observing import FITTED, FIXTURES, command, files_of

START = datetime(2024, 3, 1)
STORED_CASES = 24


def order(rng):
    events = [*rng.choice(list("cde"), 4), "A", "B"]
    rng.shuffle(events)
    return [f"{e},{'yes' if events.index('A') < events.index('B') else 'no'}" for e in events]


def causes(rng):
    events = list(rng.choice(list("abcdefghijkl"), 7))
    after_a = events[events.index("a") :] if "a" in events else []
    logit = 3 * ("b" in after_a) + 3 * ("cd" in "".join(events)) + 2 * (events.count("e") > 1)
    logit += 2 * ("f" in events) + 3 * (events[-1] == "g") - 3
    label = "yes" if rng.logistic() < logit else "no"
    return [f"{event},{label}" for event in events]


def weak(rng):
    events = rng.integers(0, 10, rng.integers(6, 16))
    logit = 2 * np.linspace(-1, 1, 10)[events] @ 0.8 ** np.arange(len(events))[::-1]
    label = ["low", "middle", "high"][np.digitize(logit + rng.logistic() / 2, [-1, 1])]
    return [f"e{event},{label}" for event in events]


def amounts(rng):
    rows = [(rng.choice(["pay", "view"]), rng.integers(90)) for _ in range(3)]
    region = rng.choice(["north", "south"])
    is_odd = region == "north" and any(event == "pay" and x >= 60 for event, x in rows)
    return [f"{event},{x},{region},{'odd' if is_odd else 'usual'}" for event, x in rows]


def tickets(rng):
    events = list(rng.choice(["Assign", "Reply", "Reopen", "Wait"], rng.integers(2, 7)))
    is_bad = rng.random() < (0.9 if "Reopen" in events else 0.1)
    return ["Open", *events, *(["Escalate"] * is_bad), *(["Close"] * (rng.random() < 0.85))]


def jobs(rng):
    messages = ["INFO read {} bytes", "WARN retry {} of /data/part", "INFO lock held by {user}"]
    kinds = rng.choice(3, 4, p=[0.5, 0.15, 0.35])
    users = ["".join(rng.choice(list("ghjklmnp"), 6)) for _ in kinds]
    lines = [
        messages[k].format(rng.integers(999), user=u) for k, u in zip(kinds, users, strict=True)
    ]
    return [*lines, "FATAL gave up" if 1 in kinds else "INFO finished"]


def answers(rng):
    events = [*rng.permutation(list("ABxx")), "?"]
    return [f"{e},{min('AB', key=events.index) if e == '?' else ''}" for e in events]


def payments(rng):
    """Each row begins with the seconds since the row before."""
    n = rng.integers(3, 8)
    waits, events = rng.integers(5, 600, n), rng.choice(["Add", "Pay", "View"], n)
    sums, channels = rng.integers(1, 900, n), rng.choice(["web", "phone", "branch"], n)
    is_paid = events == "Pay"
    logit = 4 * (is_paid & (sums > 700)).any() + 4 * (is_paid & (waits < 100))[1:].any() - 3
    label = "odd" if rng.logistic() < logit + 3 * (channels[-1] == "phone") else "usual"
    rows = zip(waits, events, sums, channels, strict=True)
    return [(wait, f"{event},{x},{channel},{label}") for wait, event, x, channel in rows]


def claims(rng):
    n = rng.integers(2, 6)
    waits, events = rng.integers(20, 200, n), rng.choice(["Ask", "Reply", "Pay"], n)
    sums = rng.integers(1, 900, n)
    is_bad = ((events == "Pay") & (sums > 600)).any() or ((events == "Ask") & (waits > 170)).any()
    rows = [(wait, f"{event},{x}") for wait, event, x in zip(waits, events, sums, strict=True)]
    ending = [(60, "Refund,")] if rng.random() < (0.9 if is_bad else 0.05) else []
    return [(0, "Open,"), *rows, *ending, (600 if is_bad else 90, "Close,")]


def bills(rng):
    events, sums = rng.choice(["Part", "Labour", "Rush"], 4), rng.integers(1, 90, 4)
    cost = 50 * ("Rush" in events) + 30 * (sums[0] > 60) + rng.normal(100, 3)
    return [(60, f"{event},{x},{cost:.2f}") for event, x in zip(events, sums, strict=True)]


TIMED = {"payments": "amount,channel,label", "claims": "amount", "bills": "amount,cost"}


def timed(rng, stem, n_cases):
    rows = []
    for case in range(n_cases):
        time = START + timedelta(seconds=90 * case)
        for wait, rest in globals()[stem](rng):
            time += timedelta(seconds=int(wait))
            rows.append((time, case, rest))
    lines = (f"{time},k{case},{rest}\n" for time, case, rest in sorted(rows))
    return f"time,case,event,{TIMED[stem]}\n" + "".join(lines)


def sensors(rng, n_readings):
    rows = []
    for host in "north", "south":
        for second in rng.integers(60, 900, 3 * n_readings).cumsum().tolist():
            event, heat = rng.choice(["Ping", "Swap"]), rng.integers(100)
            rows.append((START + timedelta(seconds=second), host, f"{event},{heat}"))
            if event == "Swap" and heat > 70:
                rows.append((START + timedelta(seconds=second + 420), host, "Crash,"))
    return "time,host,event,heat\n" + "".join(f"{t},{host},{e}\n" for t, host, e in sorted(rows))


def interleaved(rng, make_case, n_cases):
    rows = [
        (START + timedelta(seconds=20 * case + 97 * step), case, rest)
        for case in range(n_cases)
        for step, rest in enumerate(make_case(rng))
    ]
    return sorted(rows)


def hosts(rng, n_windows):
    rows = []
    for host in "north", "south":
        for window in range(n_windows // 2):
            events = list(rng.choice(["Ping", "Swap", "Login"], 4, p=[0.5, 0.15, 0.35]))
            for step, event in enumerate([*events, *(["Crash"] * ("Swap" in events))]):
                rows.append((START + timedelta(seconds=660 * window + 60 * step), host, event))
    return "time,host,event\n" + "".join(f"{t},{host},{e}\n" for t, host, e in sorted(rows))


def log_text(name, seed, n_cases):
    rng, stem = np.random.default_rng(seed), Path(name).stem
    if stem == "hosts":
        return hosts(rng, n_cases)
    if stem == "sensors":
        return sensors(rng, n_cases)
    if stem in TIMED:
        return timed(rng, stem, 3 * n_cases)
    rows = interleaved(rng, globals()[stem], n_cases)
    if stem == "jobs":
        return "".join(f"{time} job={case} {rest}\n" for time, case, rest in rows)
    more = {"amounts": ",amount,region,label", "tickets": "", "answers": ",answer"}
    header = f"time,case,event{more.get(stem, ',label')}\n"
    return header + "".join(f"{time},k{case},{rest}\n" for time, case, rest in rows)


def make_fitted(name, scratch):
    model, log = files_of(name)
    log.write_text(log_text(log.name, 1, STORED_CASES))
    (scratch / log.name).write_text(log_text(log.name, 0, 2500 if name[0] == "g" else 400))
    command("fit", scratch / log.name, "-o", model, "--jobs", 1, *FITTED[name][1].split())
    if name in observing.WATCHED:
        monitor = latchhmm.Monitor(model)
        monitor.feed(observing.halves(name)[0])
        monitor.save(FIXTURES / f"{name}.snapshot")
    seen = {view.__name__: view(model, log) for view in observing.VIEWS}
    return seen | (
        {"watch": observing.alerts_after_snapshot(name)} if name in observing.WATCHED else {}
    )


def make_hmm(name, _):
    rng = np.random.default_rng(0)
    X = [[*rng.permutation(list("ABxx")), "?"] for _ in range(80)]
    Y = [[None] * 4 + [min("AB", key=x.index) if rng.random() < 0.9 else "B"] for x in X]
    settings = {
        "MIOFHMM": {},
        "MIOFHMM-soft": {"soft": True, "n_latches": 1, "n_values": 3, "max_iter": 10},
        "MIOFHMM-free": {"n_free": 1, "n_latches": 1, "n_values": 2, "max_iter": 10},
        "MIOFHMM-approximate": {
            "inference": "approximate",
            "n_latches": 2,
            "tol": 0,
            "max_iter": 10,
        },
        "IOFHMM": {"n_values": 2, "max_iter": 10},
        "IOHMM": {"n_states": 3, "max_iter": 10},
    }
    model = getattr(latchhmm, name.split("-")[0])(random_state=0, n_jobs=1, **settings[name])
    model.fit(X, Y).save(FIXTURES / f"{name}.latch")
    return observing.hmm_results(FIXTURES / f"{name}.latch")


def make_checkpoint(_, scratch):
    """A fit that was killed once it had encoded its log, of which only size and time count."""

    def kill(stage, _):
        if stage == "sampling":
            raise TimeoutError

    log, model = scratch / "log" / "log.csv", latchhmm.LatchClassifier(random_state=0, n_jobs=1)
    log.parent.mkdir()
    log.write_text(log_text("order.csv", 0, 200))
    os.utime(log, (10**9, 10**9))
    with contextlib.suppress(TimeoutError), contextlib.chdir(scratch):
        latchhmm.fit_folder(model, "log", checkpoint=FIXTURES / "checkpoint", progress=kill)
    return {"bytes": log.stat().st_size}


def make_forecast_checkpoint(_, scratch):
    """The same for a forecast, which the next fit must resume with the same keywords."""

    def kill(stage, _):
        if stage in ("sampling", "loading"):
            raise TimeoutError

    log, model = scratch / "log" / "log.csv", latchhmm.LatchClassifier(random_state=0, n_jobs=1)
    log.parent.mkdir()
    log.write_text(log_text("claims.csv", 0, 150))
    os.utime(log, (10**9, 10**9))
    folder = FIXTURES / "checkpoint-2"
    with contextlib.suppress(TimeoutError), contextlib.chdir(scratch):
        latchhmm.fit_folder(model, "log", checkpoint=folder, progress=kill, **observing.CLAIMS)
    return {"bytes": log.stat().st_size}


def make_interface(*_):
    return {"signatures": observing.signatures(), "flags": observing.flags()}


if __name__ == "__main__":
    makers = dict.fromkeys(FITTED, make_fitted) | dict.fromkeys(observing.HMMS, make_hmm)
    makers |= {"checkpoint": make_checkpoint, "interface": make_interface}
    makers |= {"checkpoint-2": make_forecast_checkpoint, "interface-2": make_interface}
    FIXTURES.mkdir(exist_ok=True)
    for name, make in makers.items():
        if not (path := FIXTURES / f"{name}.json").exists():
            with tempfile.TemporaryDirectory() as scratch:
                path.write_text(json.dumps(make(name, Path(scratch))) + "\n")
