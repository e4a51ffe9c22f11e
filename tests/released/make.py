"""How the fixtures were made, from synthetic logs, by release 0.1.0 (commit ce9881b).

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


def make_interface(*_):
    return {"signatures": observing.signatures(), "flags": observing.flags()}


if __name__ == "__main__":
    makers = dict.fromkeys(FITTED, make_fitted) | dict.fromkeys(observing.HMMS, make_hmm)
    makers |= {"checkpoint": make_checkpoint, "interface": make_interface}
    FIXTURES.mkdir(exist_ok=True)
    for name, make in makers.items():
        if not (path := FIXTURES / f"{name}.json").exists():
            with tempfile.TemporaryDirectory() as scratch:
                path.write_text(json.dumps(make(name, Path(scratch))) + "\n")
