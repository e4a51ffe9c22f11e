"""From a model file to the estimator that saved it."""

from importlib import import_module
from typing import Any

from latchhmm import model_file
from latchhmm.atomic import StrPath
from latchhmm.errors import InputError

# A file picks from this table, and so can never name a module of its own choosing.
_HOMES = {
    "LatchClassifier": "classifier",
    "LatchDetector": "detector",
    "LatchRegressor": "regressor",
    "MIOFHMM": "hmms.hmm",
    "IOFHMM": "hmms.hmm",
    "IOHMM": "hmms.hmm",
}


def load(path: StrPath) -> Any:
    """The fitted estimator that `save` or `latchhmm fit` wrote to `path`.

    The file is data, and cannot run code. A damaged, edited or newer one raises InputError.
    """
    saved = model_file.read(path)
    if saved.estimator not in _HOMES:
        raise model_file.damaged(path, f"{saved.estimator!r:.40} is not an estimator")
    module = import_module(f"latchhmm.estimators.{_HOMES[saved.estimator]}")
    try:
        return getattr(module, saved.estimator)._from_saved(saved)
    except (InputError, RecursionError) as error:
        raise model_file.damaged(path, error) from None
