"""The distributions of an output given the state. A new one is one class, listed here."""

from latchhmm.hmm.emissions.base import Emission
from latchhmm.hmm.emissions.categorical import Categorical
from latchhmm.hmm.emissions.gaussian import Gaussian
from latchhmm.hmm.emissions.poisson import Poisson

EMISSIONS: dict[str, type[Emission]] = {
    emission.kind: emission for emission in (Categorical, Gaussian, Poisson)
}
