"""The distributions of an output given the state. A new one is one class, listed here."""

from latchhmm.model.emissions.base import Emission
from latchhmm.model.emissions.categorical import Categorical
from latchhmm.model.emissions.gaussian import Gaussian
from latchhmm.model.emissions.poisson import Poisson

EMISSIONS: dict[str, type[Emission]] = {
    emission.kind: emission for emission in (Categorical, Gaussian, Poisson)
}
