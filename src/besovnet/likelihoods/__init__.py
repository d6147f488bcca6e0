"""The distributions of y given the networks, one file each. No caller tests their kind."""

from dataclasses import dataclass, field

from besovnet.likelihoods.auto import Auto
from besovnet.likelihoods.base import Likelihood
from besovnet.likelihoods.beta import Beta
from besovnet.likelihoods.binomial import Binomial
from besovnet.likelihoods.flexible import Flexible
from besovnet.likelihoods.gaussian import Gaussian
from besovnet.likelihoods.hazards import Hazards, ProportionalHazards
from besovnet.likelihoods.hurdle import Hurdle
from besovnet.likelihoods.lognormal import Lognormal
from besovnet.likelihoods.negbin import NegativeBinomial
from besovnet.likelihoods.ordinal import Ordinal
from besovnet.likelihoods.poisson import Poisson
from besovnet.likelihoods.softmax import Softmax
from besovnet.likelihoods.student import Student
from besovnet.likelihoods.varying import Varying
from besovnet.model.specification import LikelihoodSettings

_REAL = (Auto, Gaussian, Student, Varying, Flexible, Lognormal, Hurdle, Beta)
_DISCRETE = (Poisson, NegativeBinomial, Binomial, Softmax, Ordinal, Hazards, ProportionalHazards)
KINDS: dict[str, type[Likelihood]] = {each.kind: each for each in (*_REAL, *_DISCRETE)}


@dataclass(frozen=True)
class Family:
    """What a user asks for by name, with `family=` or `--family`."""

    likelihood: type[Likelihood]
    purpose: str  # what y holds, in a few words for the help and for messages
    # The likelihoods that the setting `noise` can choose instead. Without any, it must be "auto".
    noises: dict[str, type[Likelihood]] = field(default_factory=dict)
    # The likelihood for a known noise sd, the theorem's network and the dense engine, if any.
    plain: type[Likelihood] | None = None
    takes_labels: bool = False  # y holds labels, even where they look like numbers
    takes_order: bool = False  # the labels have an order
    implied_by: str = ""  # the command's option that asks for this family without its name


# A command that names no family takes the first that suits the target's numbers or labels.
FAMILIES = {
    "gaussian": Family(
        Auto,
        "numbers",
        noises={"constant": Gaussian, "varying": Varying, "student": Student},
        plain=Gaussian,
    ),
    "poisson": Family(Poisson, "counts"),
    "negbin": Family(NegativeBinomial, "counts with more spread"),
    "lognormal": Family(Lognormal, "positive amounts"),
    "hurdle": Family(Hurdle, "amounts with zeros"),
    "binomial": Family(Binomial, "successes out of trials"),
    "beta": Family(Beta, "shares"),
    "classes": Family(Softmax, "categories", takes_labels=True),
    "ordinal": Family(
        Ordinal, "ordered categories", takes_labels=True, takes_order=True, implied_by="order"
    ),
    "hazards": Family(Hazards, "times to an event", implied_by="event"),
}


def likelihood_of(settings: LikelihoodSettings) -> Likelihood:
    return KINDS[settings.kind](settings)
