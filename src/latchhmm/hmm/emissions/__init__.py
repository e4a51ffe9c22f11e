"""The distributions of an output given the state. A new one is one class, listed here."""

from latchhmm.hmm.emissions.base import Emission
from latchhmm.hmm.emissions.categorical import Categorical
from latchhmm.hmm.emissions.counts import NegativeBinomial, Poisson
from latchhmm.hmm.emissions.gamma import Gamma
from latchhmm.hmm.emissions.gaussian import Gaussian
from latchhmm.hmm.emissions.multivariate import MultivariateGaussian
from latchhmm.hmm.emissions.von_mises import VonMises

_ALL = Categorical, Gaussian, Poisson, MultivariateGaussian, NegativeBinomial, Gamma, VonMises
EMISSIONS: dict[str, type[Emission]] = {emission.kind: emission for emission in _ALL}
