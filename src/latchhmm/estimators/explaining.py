"""What every fitted estimator can say about itself."""

from typing import Any

from latchhmm.model.parameters import Model


class Explaining:
    """List it before scikit-learn's BaseEstimator, whose notebook display it replaces."""

    model_: Model
    evidence_: dict[str, Any] | None
