"""The likelihoods, by their names in model files. Callers ask them, and never test their kind."""

from besovnet.likelihoods.base import Likelihood
from besovnet.likelihoods.beta import Beta
from besovnet.likelihoods.binomial import Binomial
from besovnet.likelihoods.classes import Graded, Ordinal, Softmax
from besovnet.likelihoods.counts import NegativeBinomial, Poisson
from besovnet.likelihoods.flexible import Auto, Flexible
from besovnet.likelihoods.gaussian import Gaussian, Student, Varying
from besovnet.likelihoods.hazards import Hazards, ProportionalHazards
from besovnet.likelihoods.hurdle import FlexibleHurdle, Hurdle
from besovnet.likelihoods.lognormal import FlexibleLognormal, Lognormal, LogScale
from besovnet.model.specification import LikelihoodSettings

_REAL = (Auto, LogScale, Gaussian, Student, Varying, Flexible, Beta)
_AMOUNTS = (Lognormal, FlexibleLognormal, Hurdle, FlexibleHurdle)
_CLASSES = (Softmax, Ordinal, Graded)
_DISCRETE = (Poisson, NegativeBinomial, Binomial, *_CLASSES, Hazards, ProportionalHazards)
KINDS: dict[str, type[Likelihood]] = {each.kind: each for each in (*_REAL, *_AMOUNTS, *_DISCRETE)}


def likelihood_of(settings: LikelihoodSettings) -> Likelihood:
    return KINDS[settings.kind](settings)
