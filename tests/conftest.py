import signal
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party data, which is not part of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the third-party data in ../shared")
    return folder


@pytest.fixture(autouse=True, scope="session")
def _interruptible():
    """A job that a shell starts in the background ignores Ctrl-C, and so would its children."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
