"""The families that users ask for by name, with `family=` or `--family`.

A likelihood is named here by its `kind`, so that the command line's help need not import it.
"""

from typing import NamedTuple


class Family(NamedTuple):
    likelihood: str
    purpose: str  # what y holds, in a few words for the help and for messages
    noises: tuple[str, ...] = ()  # the likelihoods that the setting `noise` can choose instead
    plain: str = ""  # the likelihood for a known sd, the theorem's network and the dense engine
    takes_labels: bool = False  # y holds labels, even where they look like numbers
    takes_order: bool = False  # the labels have an order
    implied_by: str = ""  # the command's option that asks for this family without its name


FOR_NUMBERS, FOR_LABELS = "gaussian", "classes"  # what a command fits if it names no family
FAMILIES = {
    "gaussian": Family("auto", "numbers", ("constant", "varying", "student"), plain="constant"),
    "poisson": Family("poisson", "counts"),
    "negbin": Family("negbin", "counts with more spread"),
    "lognormal": Family("flexible lognormal", "positive amounts"),
    "hurdle": Family("flexible hurdle", "amounts with zeros"),
    "binomial": Family("binomial", "successes out of trials"),
    "beta": Family("beta", "shares"),
    "classes": Family("classes", "categories", takes_labels=True),
    "ordinal": Family(
        "ordinal", "ordered categories", takes_labels=True, takes_order=True, implied_by="order"
    ),
    "hazards": Family("hazards", "times to an event", implied_by="event"),
}


def family_of(kind: str) -> str:
    """The name by which users ask for a likelihood."""
    return next((name for name, each in FAMILIES.items() if each.likelihood == kind), kind)
