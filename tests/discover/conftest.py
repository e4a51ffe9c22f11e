import pytest

from latchhmm import LatchDetector, read_events
from tests.discover.processes import FAULTS, purchases


@pytest.fixture(scope="session")
def detector():
    """Of a clean log of purchases."""
    return LatchDetector().fit(read_events(purchases(0, 600), use_all=True))


@pytest.fixture(scope="session")
def faulty():
    """Fresh purchases, of which the first have one fault each."""
    return purchases(1, 300, list(FAULTS))
