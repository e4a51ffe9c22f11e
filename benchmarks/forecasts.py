"""Forecasts with default settings: on noise, and on a planted stream.

Every synthetic log is made here. The real one is read from `--data`, and skipped without it.
"""

import argparse
import tempfile
import warnings
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from latchhmm import LatchClassifier, LatchWarning, Monitor, read_events
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.findings import Findings
from latchhmm.forecast.scoring import Scorer

MINUTE, HOUR, DAY = 60, 3600, 86_400
NOISE = [f"Noise {i}" for i in range(10)]


def frame(seconds, events, cases=None):
    columns = {"timestamp": np.datetime64("2024-01-01", "ms") + (1000 * seconds).astype(int)}
    columns |= {"event": events} | ({} if cases is None else {"case": cases})
    return pl.DataFrame(columns).sort("timestamp", maintain_order=True)


def tickets(rng, n_cases, hazard):
    """Independent events. After each, `Escalate` comes with the chance `hazard(events so far)`."""
    cases, events = [], []
    for case in range(n_cases):
        own = []
        for event in rng.choice(["A", "B", "C", *NOISE[:5]], rng.integers(3, 25)).tolist():
            own.append(event)
            if escalates := rng.random() < hazard(own):
                break
        events += [*own, "Escalate" if escalates else "Close"]
        cases += [case] * (len(own) + 1)
    return frame(rng.exponential(HOUR, len(events)).cumsum(), events, cases)


def process(rng, n_cases, hazard):
    return read_events(tickets(rng, n_cases, hazard), outcome="Escalate", end="Close")


def random_step(rng, size=1.0):
    return process(rng, int(2000 * size), lambda _: 0.03)


def lines(rng, seconds):
    events = np.where(rng.random(len(seconds)) < 0.01, "ERROR", rng.choice(NOISE, len(seconds)))
    return read_events(frame(seconds, events), outcome="ERROR", window="1h")


def random_stream(rng, size=1.0):
    return lines(rng, rng.exponential(2 * MINUTE, int(30_000 * size)).cumsum())


def bursty_stream(rng, size=1.0):
    """The rate changes every hundred lines or so, by up to a hundredfold."""
    burst = np.cumsum(rng.random(int(30_000 * size)) < 0.01)
    return lines(rng, rng.exponential(10 ** rng.uniform(0.7, 2.7, burst[-1] + 1)[burst]).cumsum())


def random_incidents(rng, path):
    first, last = read_events(path, window="3h").times[[0, -1]]
    with tempfile.TemporaryDirectory() as folder:
        moments = (
            datetime(1970, 1, 1) + timedelta(0, t // 1) for t in rng.uniform(first, last, 100)
        )
        Path(folder, "incidents.txt").write_text("\n".join(map(str, sorted(moments))))
        return read_events(path, incidents=Path(folder, "incidents.txt"), window="3h")


def copied_noise(rng):
    events, labels = rng.choice(NOISE, (200, 20)), rng.choice(["good", "bad"], 200)
    rows = np.repeat(rng.permutation(600) % 200, 20)
    columns = {"case": np.arange(12_000) // 20, "event": events[rows, np.arange(12_000) % 20]}
    return read_events(pl.DataFrame(columns | {"label": labels[rows]}))


def fitted(log, seed=0):
    with warnings.catch_warnings(action="ignore", category=LatchWarning):
        return LatchClassifier(random_state=seed, n_jobs=1).fit(log)


def findings_of(model):
    return [rule for rule in model.rules().to_json()["rules"] if rule["finding"]]


def scored(model, log):
    """What `evaluate` measures."""
    findings = Findings(Explainer(model.model_, model.evidence_))
    return findings, Scorer.of(findings)(log.examples())


def null(make, seed):
    """Whether the fit prints a finding, and its AUC on a fresh log."""
    rng = np.random.default_rng(seed)
    model = fitted(make(rng), seed)
    return bool(findings_of(model)), scored(model, make(rng))[1].to_json()["auc"]


def planted_stream(rng, days):
    """`B` within 20 minutes of `A` brings a `Failure` 5 to 10 minutes later."""
    a, b, noise = (np.sort(rng.uniform(0, days * DAY, days * n)) for n in (24, 24, 500))
    soon = b - np.append(-np.inf, a)[np.searchsorted(a, b)] <= 20 * MINUTE
    failures = b[soon] + rng.uniform(5 * MINUTE, 10 * MINUTE, soon.sum())
    events = [*"A" * len(a), *"B" * len(b), *["Failure"] * len(failures)]
    return frame(np.concatenate([a, b, failures, noise]), [*events, *rng.choice(NOISE, len(noise))])


def planted(seed, days=60):
    """The top finding, the share of fresh failures warned of, and that of alerts that came true."""
    rng = np.random.default_rng(seed)
    log = read_events(planted_stream(rng, days), outcome="Failure", window="30m", within="10m")
    model, fresh = fitted(log, seed), planted_stream(rng, days // 3)
    alerts = Monitor(model).feed(fresh.write_csv(), final=True)
    raised = np.array([alert["time"].rstrip("Z") for alert in alerts], "datetime64[ms]")
    failures = fresh.filter(event="Failure")["timestamp"].to_numpy()
    ahead = (failures[:, None] - raised) / np.timedelta64(1, "m")
    warns = (ahead > 0) & (ahead <= 10)
    top = next((rule["text"].rpartition(": ")[0] for rule in findings_of(model)), "")
    return top, warns.any(axis=1).mean(), warns.any(axis=0).sum() / max(len(alerts), 1)


def calibration(seed, n_cases=4000):
    """On fresh, unfinished cases: the mean gap between forecast and outcome over the tenths of the
    scale, and for each finding whether its fresh rate lies in the printed interval."""

    def hazard(events):
        return (
            0.01
            + 0.12 * ("A" in events and "B" in events[events.index("A") :])
            + 0.1 * (events[-1] == "C")
        )

    rng = np.random.default_rng(seed)
    log, fresh = (process(rng, n, hazard) for n in (n_cases, 4 * n_cases))
    findings, score = scored(fitted(log, seed), fresh)
    predicted, observed, cases = score.quality.calibration(findings.explainer.evidence.positive)
    pairs = [
        (f.rate.sample.interval, r.share) for f, r in zip(findings.shown, score.rates, strict=False)
    ]
    covered = [low <= share <= high for (low, high), share in pairs]
    return np.average(abs(predicted - observed), weights=cases), covered


def print_nulls(args):
    nulls = {
        "Independent events, an outcome at a random step": random_step,
        "30,000 random lines, 1% of them the outcome": random_stream,
        "The same, in bursts": bursty_stream,
        "200 cases with random labels, each given three times": copied_noise,
    }
    if (path := args.data / "whole" / "auth.log.gz").exists():
        nulls["`auth.log` with 100 random incidents"] = lambda rng: random_incidents(rng, path)
    print("| Nothing to find | No finding | AUC on a fresh log (range) |\n|---|--:|--:|")
    for name, make in nulls.items():
        fooled, aucs = np.transpose([null(make, seed) for seed in range(args.seeds)])
        spread = f"{aucs.mean():.3f} ({aucs.min():.2f} to {aucs.max():.2f})"
        print(f"| {name} | {(fooled == 0).sum()} of {args.seeds} | {spread} |", flush=True)


def print_planted(args):
    print("| Seed | Top finding | Failures warned of | Alerts that came true |\n|--:|---|--:|--:|")
    for seed in range(min(args.seeds, 5)):
        top, warned, right = planted(seed)
        print(f"| {seed} | {top} | {warned:.0%} | {right:.0%} |", flush=True)


def print_calibration(args):
    gaps, covered = zip(*map(calibration, range(min(args.seeds, 10))), strict=True)
    covered = np.concatenate(covered)
    print("| Seeds | Forecast against outcome: mean gap (worst) | Printed intervals that held |")
    print(f"|--:|--:|--:|\n| {len(gaps)} | {np.mean(gaps):.1%} ({max(gaps):.1%}) ", end="")
    print(f"| {covered.sum():.0f} of {len(covered)} |")


TABLES = {
    "nulls": print_nulls,
    "planted": print_planted,
    "calibration": print_calibration,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    args = parser.parse_args()
    for name in args.tables:
        TABLES[name](args)
        print()


if __name__ == "__main__":
    main()
