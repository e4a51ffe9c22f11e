from typing import Any

from latchhmm.estimators.explaining import Explaining
from latchhmm.estimators.sequential import SequenceModel


class Describing(Explaining, SequenceModel):
    _errors: Any = None
