"""Cases that an export cuts off before their outcome."""

import numpy as np
import polars as pl
import pytest

from latchhmm import LatchWarning, read_events


def claims(last_day):
    """Over 100 days. Half are paid and the others closed, after 8 days."""
    rng, n = np.random.default_rng(0), 2000
    starts, endings = rng.uniform(0, 100, n), rng.choice(["Pay", "Close"], n)
    rows = {
        "case": np.tile(np.arange(n), 2),
        "event": ["Open"] * n + endings.tolist(),
        "time": 86_400 * np.append(starts, starts + 8),
    }
    return pl.DataFrame(rows).filter(pl.col("time") < 86_400 * last_day)


def test_they_are_named_where_they_count_as_having_no_outcome():
    with pytest.warns(LatchWarning, match="latest tenth, which may still be running"):
        read_events(claims(100), outcome="Pay")


@pytest.mark.parametrize(
    ("last_day", "options"), [(200, {}), (100, {"end": "Close"}), (100, {"within": "9d"})]
)
def test_a_fair_question_gets_no_warning(last_day, options):
    log = read_events(claims(last_day), outcome="Pay", **options)
    assert not [warning for warning in log.warnings if "latest tenth" in warning]
