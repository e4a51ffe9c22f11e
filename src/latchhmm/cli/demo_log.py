"""A synthetic log of online banking, with one rule planted in it.

An account is taken over if, after its first change of address, a payee is added before anyone
verifies the holder's identity. All three events are common in honest accounts too, dozens of
others lie between them, and some labels are wrong.
"""

import numpy as np
import polars as pl

LANDMARKS = "Log in", "Change address", "Add new payee", "Verify identity"
_LOG_IN, _TRIGGER, _THEFT, _CHECK, _FIRST_ROUTINE = range(5)
ROUTINE = {
    "View balance": 30,
    "Card payment": 24,
    "View statement": 12,
    "Pay bill": 10,
    "Transfer to savings": 7,
    "Cash withdrawal": 6,
    "Read message": 5,
    "Download statement": 3,
    "Failed log-in": 2,
    "Change password": 1,
}
MISSED, WRONGLY_BLAMED = 0.06, 0.01
_NEW_YEAR_2025 = 1_735_689_600
_DAY = 86_400


def demo_log(n_accounts: int = 5000, seed: int = 0) -> pl.DataFrame:
    """A row for each event, in order of time, as a bank might export them."""
    rng = np.random.default_rng(seed)
    names = [*LANDMARKS, *ROUTINE]
    accounts = [_account(rng) for _ in range(n_accounts)]
    lengths = [len(events) for events, _ in accounts]
    planted = np.array([_is_taken_over(events.tolist()) for events, _ in accounts])
    is_fraud = rng.random(n_accounts) < np.where(planted, 1 - MISSED, WRONGLY_BLAMED)
    owner = np.repeat(np.arange(n_accounts), lengths)
    events, seconds = map(np.concatenate, zip(*accounts, strict=True))
    columns = {
        "account": pl.Series([f"AC{10_001 + i}" for i in range(n_accounts)]).gather(owner),
        "timestamp": pl.Series(seconds * 1000).cast(pl.Datetime("ms")).dt.to_string("%F %T"),
        "activity": pl.Series(names).gather(events),
        "verdict": pl.Series(["genuine", "fraud"]).gather(is_fraud[owner].astype(np.int64)),
    }
    return pl.DataFrame(columns).sort("timestamp", maintain_order=True)


def _account(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Positions in the list of names, and seconds since 1970."""
    n = int(np.clip(rng.lognormal(4.4, 0.5), 25, 400))
    weights = np.array(list(ROUTINE.values()))
    events = _FIRST_ROUTINE + rng.choice(len(ROUTINE), n, p=weights / weights.sum())
    events[rng.random(n) < 0.2] = events[0] = _LOG_IN
    events[1:][(events[1:] == _LOG_IN) & (events[:-1] == _LOG_IN)] = _FIRST_ROUTINE
    for code, mean in (_THEFT, 1.0), (_CHECK, 2.2):
        events[rng.integers(1, n, rng.poisson(mean))] = code
    if rng.random() < 0.3:
        events[rng.integers(1, n * 2 // 3, 1 + (rng.random() < 0.15))] = _TRIGGER
    pauses = np.where(events == _LOG_IN, rng.exponential(4 * _DAY, n), 5 + rng.exponential(60, n))
    return events, _NEW_YEAR_2025 + (rng.uniform(0, 90 * _DAY) + pauses.cumsum()).astype(np.int64)


def _is_taken_over(events: list[int]) -> bool:
    later = events[events.index(_TRIGGER) :] if _TRIGGER in events else []
    return next((code == _THEFT for code in later if code in (_THEFT, _CHECK)), False)
