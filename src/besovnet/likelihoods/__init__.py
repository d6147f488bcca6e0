"""The likelihoods, one to a file. Callers ask them, and never test their kind."""

from besovnet.likelihoods.auto import Auto
from besovnet.likelihoods.base import Likelihood
from besovnet.likelihoods.beta import Beta
from besovnet.likelihoods.binomial import Binomial
from besovnet.likelihoods.flexible import Flexible
from besovnet.likelihoods.gaussian import Gaussian
from besovnet.likelihoods.hazards import Hazards, ProportionalHazards
from besovnet.likelihoods.hurdle import FlexibleHurdle, Hurdle
from besovnet.likelihoods.lognormal import FlexibleLognormal, Lognormal, LogScale
from besovnet.likelihoods.negbin import NegativeBinomial
from besovnet.likelihoods.ordinal import Graded, Ordinal
from besovnet.likelihoods.poisson import Poisson
from besovnet.likelihoods.softmax import Softmax
from besovnet.likelihoods.student import Student
from besovnet.likelihoods.varying import Varying
from besovnet.model.specification import LikelihoodSettings

_REAL = (Auto, LogScale, Gaussian, Student, Varying, Flexible, Beta)
_AMOUNTS = (Lognormal, FlexibleLognormal, Hurdle, FlexibleHurdle)
_CLASSES = (Softmax, Ordinal, Graded)
_DISCRETE = (Poisson, NegativeBinomial, Binomial, *_CLASSES, Hazards, ProportionalHazards)
KINDS: dict[str, type[Likelihood]] = {each.kind: each for each in (*_REAL, *_AMOUNTS, *_DISCRETE)}


def likelihood_of(settings: LikelihoodSettings) -> Likelihood:
    return KINDS[settings.kind](settings)
