import random

import numpy as np
import polars as pl
import pytest

from latchhmm.reading.iso import read_iso
from latchhmm.reading.timestamps import read_moment


@pytest.mark.parametrize(
    "first",
    [
        "2024-02-29",
        "1969-12-31 23:59",
        "2023-01-31T09:00:00Z",
        "2024-10-28 19:30:59,25",
        "2024-03-30T21:15:07.123456789-03:30",
    ],
)
def test_what_the_fast_way_reads_is_what_the_plain_way_reads(first):
    rng, texts = random.Random(0), [first]
    for _ in range(1000):
        at = rng.randrange(len(first))
        texts.append(first[:at] + rng.choice([*"0123456789+-: é", ""]) + first[at + 1 :])
    whole, fraction, has_zone = read_iso(pl.Series([None, *texts]))
    rows = np.flatnonzero(~np.isnan(whole))
    assert (rows[0], len(rows) > 200) == (1, True)
    found = [(whole[row], fraction[row], has_zone, True, True) for row in rows]
    assert found == [read_moment(texts[row - 1], "day-first") for row in rows]
