"""Synthetic logs whose dependencies and invariants are known."""

import datetime

import numpy as np
import polars as pl

START = datetime.datetime(2024, 1, 1)


def latch_task(rng, n, shortest, longest):
    """The paper's latch task, with its answer as the last event."""
    cases = []
    for which in rng.integers(2, size=n):
        fillers = rng.choice(["C", "D"], rng.integers(shortest, longest + 1)).tolist()
        cases.append(["AB"[which], *fillers, "E", "UV"[which]])
    return cases


def markov_chain(rng, n, order, n_symbols=6, shortest=20, longest=20):
    """Of order 0, its events are independent."""
    table = rng.dirichlet(np.ones(n_symbols), n_symbols**order).cumsum(axis=1)
    steps, context = np.zeros((n, longest), int), np.zeros(n, int)
    for t in range(longest):
        steps[:, t] = (table[context, :-1] < rng.random((n, 1))).sum(axis=1)
        context = (context * n_symbols + steps[:, t]) % n_symbols**order
    lengths = rng.integers(shortest, longest + 1, n)
    return [[f"e{x}" for x in row[:length]] for row, length in zip(steps, lengths, strict=True)]


def purchase(rng):
    """Rows of event, hours since the one before, role, amount and payee."""
    payee, is_urgent = f"p{rng.integers(10**9):x}", rng.random() < 0.3
    names = ["Order", *["Rush"] * is_urgent, "Add payee", "Approve"]
    for _ in range(rng.integers(1, 4)):
        names += ["Pick", "Pack"]
    names += ["Ship", "Courier" if is_urgent else "Post", "Pay", "Close"]
    rows = [[name, rng.uniform(1, 3), "clerk", None, None] for name in names]
    for row in rows:
        if row[0] == "Approve":
            row[2] = "manager"
        if row[0] == "Pay":
            row[3] = round(rng.uniform(50, 150), 2)
        if row[0] in ("Add payee", "Pay"):
            row[4] = payee
        if row[0] == "Ship":
            row[4] = f"p{rng.integers(10**9):x}"
    return rows


def _setting(event, column, value):
    return lambda rows: [
        [*r[:column], value, *r[column + 1 :]] if r[0] == event else r for r in rows
    ]


FAULTS = {
    "skipped": lambda rows: [row for row in rows if row[0] != "Approve"],
    "twice": lambda rows: [*rows[:-1], rows[-2], rows[-1]],
    "unpacked": lambda rows: [*rows[:-4], ["Pick", 1, "clerk", None, None], *rows[-4:]],
    "stalled": lambda rows: rows[:-2],
    "slow": _setting("Pay", 1, 500),
    "role": _setting("Approve", 2, "clerk"),
    "amount": _setting("Pay", 3, 90_000.0),
    "payee": _setting("Pay", 4, "stranger"),
    "new": lambda rows: [*rows[:-1], ["Bribe", 1, "clerk", None, None], rows[-1]],
    "wrong way": lambda rows: [
        [{"Post": "Courier", "Courier": "Post"}.get(row[0], row[0]), *row[1:]] for row in rows
    ],
}


def purchases(seed, n, faults=()):
    """A case starts every ten hours, and the early ones are named after the `faults` they have."""
    rng, table = np.random.default_rng(seed), []
    for i in range(n):
        fault = faults[i] if i < len(faults) else None
        rows, hours = purchase(rng), 10.0 * i
        for event, wait, *values in FAULTS[fault](rows) if fault else rows:
            hours += wait
            time = START + datetime.timedelta(seconds=round(hours * 3600))
            table.append([fault or f"c{i}", event, time, *values, "bad" if fault else "normal"])
    columns = ["case", "event", "time", "role", "amount", "payee", "label"]
    return pl.DataFrame(table, columns, orient="row").sort("time", maintain_order=True)


def server_lines(seed, hours, odd=False, restarts=()):
    """A raw log. If `odd`, hour 2 has a new line, hour 4 no heartbeat and hour 6 a surge."""
    rng, lines = np.random.default_rng(seed), []
    for hour in range(hours):
        found = [(0, "cron hourly job started")]
        if not (odd and hour == 4):
            found += [(60 + 300 * k, "heartbeat is healthy") for k in range(12)]
        n_refused = 200 if odd and hour == 6 else rng.poisson(4)
        for text, n in ("request served in 12 ms", rng.poisson(30)), ("login refused", n_refused):
            found += [(second, text) for second in rng.integers(1, 3600, n).tolist()]
        if hour in restarts:
            found += [(200, f"{name} {'up ' * i}") for i, name in enumerate("abcdefghijkl")]
        if odd and hour == 2:
            found.append((100, "disk controller failure detected"))
        for second, text in sorted(found):
            time = START + datetime.timedelta(hours=hour, seconds=second)
            lines.append(f"{time:%Y-%m-%d %H:%M:%S} {text}\n")
    return "".join(lines)
