import random

import numpy as np

from latchhmm.data.events import offsets_of
from latchhmm.monitor.open_cases import MISSING, Keys, OpenCases


def packed(keys):
    text = np.frombuffer(bytearray(b"".join(keys)), np.uint8)
    return Keys(text, offsets_of(np.array([len(key) for key in keys], np.int64)))


def no_cases():
    return OpenCases(Keys.none(), np.zeros((0, 1)), np.zeros((0, 1), np.uint8))


def test_it_behaves_as_a_dict_through_growing_and_dropping():
    rng, table, plain = random.Random(0), no_cases(), {}
    for step in range(40):
        keys = [bytes(rng.choices(b"ab\0", k=rng.randrange(8))) for _ in range(rng.randrange(200))]
        found = table.find(packed(keys), add=False)
        assert (found == MISSING).tolist() == [key not in plain for key in keys]
        rows = table.find(packed(keys), add=True)
        np.add.at(table.numbers[:, 0], rows, 1)
        for key in keys:
            plain[key] = plain.get(key, 0) + 1
        if step % 7 == 6:
            table.keep(np.flatnonzero(table.numbers[:, 0] % 2 == 0))
            plain = {key: count for key, count in plain.items() if count % 2 == 0}
        assert len(table) == len(plain)
        rows = table.find(packed(list(plain)), add=False)
        assert table.numbers[rows, 0].tolist() == list(plain.values())


def test_ids_with_equal_hashes_stay_apart():
    # Among this many, some thirty pairs share the 32 bits that a bucket keeps.
    keys = packed([b"%x" % (i * 0x9E3779B97F4A7C15 % 2**64) for i in range(500_000)])
    table = no_cases()
    assert (table.find(keys, add=True) == np.arange(500_000)).all()
