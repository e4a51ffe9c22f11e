"""Learn which earlier events, in what order, decide a later outcome.

The names in `__all__` are the public interface. Sub-packages are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from latchhmm.errors import InputError, LatchWarning

if TYPE_CHECKING:
    from latchhmm.estimators.binning import Binner
    from latchhmm.estimators.classifier import LatchClassifier
    from latchhmm.estimators.detector import LatchDetector
    from latchhmm.estimators.folder import fit_folder, predict_folder
    from latchhmm.estimators.hmms.hmm import IOFHMM, IOHMM, MIOFHMM
    from latchhmm.estimators.loading import load
    from latchhmm.estimators.regressor import LatchRegressor
    from latchhmm.forecast.check import check
    from latchhmm.monitor.monitor import Monitor
    from latchhmm.reading.log import EventLog
    from latchhmm.reading.whole_file import read_events

__version__ = "0.1.0"
__all__ = [
    "IOFHMM",
    "IOHMM",
    "MIOFHMM",
    "Binner",
    "EventLog",
    "InputError",
    "LatchClassifier",
    "LatchDetector",
    "LatchRegressor",
    "LatchWarning",
    "Monitor",
    "check",
    "fit_folder",
    "load",
    "predict_folder",
    "read_events",
]

# Imported on first use, so that `latchhmm --help` loads no numerical library.
_HOMES = {
    "Binner": "estimators.binning",
    "EventLog": "reading.log",
    "IOFHMM": "estimators.hmms.hmm",
    "IOHMM": "estimators.hmms.hmm",
    "LatchClassifier": "estimators.classifier",
    "LatchDetector": "estimators.detector",
    "LatchRegressor": "estimators.regressor",
    "MIOFHMM": "estimators.hmms.hmm",
    "Monitor": "monitor.monitor",
    "check": "forecast.check",
    "fit_folder": "estimators.folder",
    "load": "estimators.loading",
    "predict_folder": "estimators.folder",
    "read_events": "reading.whole_file",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'latchhmm' has no attribute {name!r}")
    return getattr(import_module(f"latchhmm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
