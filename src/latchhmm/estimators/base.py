"""What every estimator shares: its fitted model, its file, and its view of new inputs."""

from abc import ABC, abstractmethod
from typing import Any, Generic, Self, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from latchhmm import model_file
from latchhmm.atomic import StrPath
from latchhmm.data import arguments
from latchhmm.data.events import Events, encode
from latchhmm.errors import InputError
from latchhmm.forecast.evidence.record import Evidence
from latchhmm.hmm.coding import known_inputs
from latchhmm.hmm.model import BlockModel

Model = TypeVar("Model", bound=BlockModel)


class Estimator(BaseEstimator, ABC, Generic[Model]):
    model_: Model
    reading_: dict[str, Any] | None
    evidence_: dict[str, Any] | None

    def save(self, path: StrPath) -> None:
        """Write the fitted model to a file that `latchhmm.load` reads."""
        model = self._fitted()
        # A user's subclass is stored as the class that it extends.
        own: Any = next(c for c in type(self).__mro__ if c.__module__.startswith("latchhmm."))
        stored = {
            name: arguments.to_json(value)
            for name, value in self._kept_settings().items()
            if name in own._get_param_names()
        }
        record = self._training_record()
        saved = model_file.Saved(own.__name__, stored, model, record, self.reading_, self.evidence_)
        model_file.write(path, saved)

    @abstractmethod
    def _check_settings(self) -> None:
        """Raise InputError for a bad constructor argument. Called on fitting and on loading."""

    @abstractmethod
    def _training_record(self) -> dict[str, Any]:
        """The fitted attributes that the model does not imply, as JSON values."""

    @abstractmethod
    def _restore(self, training: dict[str, Any]) -> None:
        """Set those attributes from a file's record, once `model_` is set. Raise InputError if
        the record is malformed, or if the model is not of a form that this class makes."""

    @classmethod
    def _from_saved(cls, saved: model_file.Saved) -> Self:
        if unknown := saved.settings.keys() - cls._get_param_names():
            raise InputError(f"settings has an unknown entry {min(unknown)!r:.40}")
        estimator = cls(**{name: arguments.from_json(x) for name, x in saved.settings.items()})
        estimator._check_settings()
        Evidence.of(saved.model, saved.evidence)
        estimator.model_ = cast(Model, saved.model)  # `_restore` refuses any other kind.
        estimator.reading_, estimator.evidence_ = saved.reading, saved.evidence
        estimator._restore(saved.training)
        return estimator

    def _kept_settings(self) -> dict[str, Any]:
        """A generator or a model given as an argument is left out, and loads as the default."""
        live = np.random.Generator | np.random.RandomState | BaseEstimator
        given = self.get_params(deep=False)
        return {name: value for name, value in given.items() if not isinstance(value, live)}

    def _adopt(self, model: Model) -> None:
        """Take a newly fitted model, and forget what described the last one."""
        self.model_, self.reading_, self.evidence_ = model, None, None

    def _fitted(self) -> Model:
        if not hasattr(self, "model_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return self.model_

    def _inputs(self, X: Any) -> Events:
        """X in the model's codes, with one warning if it has symbols that training had not."""
        return known_inputs(encode(X), self._fitted().input_symbols)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.target_tags.required = True
        return tags
