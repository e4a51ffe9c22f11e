"""A synthetic log of online banking, with two rules planted in it.

Fraud is reported a few days after a payee is added within an hour of a change of address, or after
a transfer of over 2,000 that follows a reset of the password. All of those events are common in
honest accounts too, many others lie between them, and some reports are missing or have no cause.
"""

import numpy as np
import polars as pl

OUTCOME = "Fraud reported"
RATES = {
    "Log in": 18,
    "View balance": 22,
    "Card payment": 20,
    "Pay bill": 10,
    "Transfer": 12,
    "Read message": 5,
    "Add new payee": 6,
    "Change address": 2,
    "Reset password": 1,
}
_NAMES = [*RATES, OUTCOME]
_LOG_IN, _, _CARD, _BILL, _TRANSFER, _, _PAYEE, _ADDRESS, _RESET, _OUTCOME = range(len(_NAMES))
_REPORTED, _WITHOUT_CAUSE = 0.9, 0.01
_NEW_YEAR_2025 = 1_735_689_600
_HOUR, _DAY = 3600, 86_400


def demo_log(n_accounts: int = 3000, seed: int = 0) -> pl.DataFrame:
    """A row for each event, in order of time, as a bank might export them."""
    rng = np.random.default_rng(seed)
    accounts = [_account(rng) for _ in range(n_accounts)]
    owner = np.repeat(np.arange(n_accounts), [len(events) for events, _, _ in accounts])
    is_fraud = np.array([events[-1] == _OUTCOME for events, _, _ in accounts], np.int64)
    events, seconds, amounts = map(np.concatenate, zip(*accounts, strict=True))
    columns = {
        "account": pl.Series([f"AC{10_001 + i}" for i in range(n_accounts)]).gather(owner),
        "timestamp": pl.Series(seconds * 1000).cast(pl.Datetime("ms")).dt.to_string("%F %T"),
        "activity": pl.Series(_NAMES).gather(events),
        "amount": pl.Series(amounts).fill_nan(None),
        "verdict": pl.Series(["genuine", "fraud"]).gather(is_fraud[owner]),
    }
    return pl.DataFrame(columns).sort("timestamp", maintain_order=True)


def _account(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Positions in the list of names, seconds since 1970, and amounts."""
    n, rates = rng.integers(15, 45), np.array(list(RATES.values()))
    events = np.append(_LOG_IN, rng.choice(len(rates), n - 1, p=rates / rates.sum()))
    pauses = np.where(events == _LOG_IN, rng.exponential(_DAY, n), 5 + rng.exponential(2000, n))
    seconds = _NEW_YEAR_2025 + (rng.uniform(0, 90 * _DAY) + pauses.cumsum()).astype(np.int64)
    amounts = rng.lognormal(np.where(events == _TRANSFER, 6.6, 3.5), 1).round(2)
    amounts[~np.isin(events, [_CARD, _BILL, _TRANSFER])] = np.nan

    moved = np.maximum.accumulate(np.where(events == _ADDRESS, seconds, 0))
    is_theft = (events == _PAYEE) & (seconds - moved <= _HOUR)
    is_theft |= (events == _TRANSFER) & (amounts > 2000) & (np.cumsum(events == _RESET) > 0)
    if rng.random() > (_REPORTED if is_theft.any() else _WITHOUT_CAUSE):
        return events, seconds, amounts
    cause = is_theft.argmax() if is_theft.any() else rng.integers(n)
    reported = seconds[cause] + int(rng.uniform(2, 6) * _DAY)
    kept = seconds < reported
    return (
        np.append(events[kept], _OUTCOME),
        np.append(seconds[kept], reported),
        np.append(amounts[kept], np.nan),
    )
