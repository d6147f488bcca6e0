"""Checks a fit against each hypothesis of Theorem 3."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Literal

import mpmath

from besovnet.errors import InputError
from besovnet.likelihoods import gaussian, likelihood_of
from besovnet.model.priors import Gaussian, Horseshoe, Laplace, Prior, Student, Uniform
from besovnet.model.reals import Real, safe_exp
from besovnet.model.specification import LayerPrior, Sizes, Specification
from besovnet.theory import sizing
from besovnet.theory.adaptive import Size, size_at
from besovnet.theory.calibration import is_cut_at, slab_of
from besovnet.theory.conditions import check_conditions, check_shape
from besovnet.theory.exact import Number, plain, precise, show, whole
from besovnet.theory.sizing import Design, besov_class, network_size
from besovnet.wording import percent

Status = Literal["met", "not met", "undecided", "assumed"]
_STATUS: dict[bool | None, Status] = {True: "met", False: "not met", None: "undecided"}

_GIVE_S = "give the smoothness s to decide"
# Rounding repeats some values of a continuous input, so this share of the rows may be ties.
_MAX_TIES = 0.1


@dataclass(frozen=True)
class Hypothesis:
    """One hypothesis. It is "assumed" if it concerns the unknown truth, which no fit can show."""

    name: str
    status: Status
    detail: str

    @property
    def met(self) -> bool | None:
        return {"met": True, "not met": False}.get(self.status)


class Hypotheses(list[Hypothesis]):
    """The hypotheses of Theorem 3 for one fit, and whether the theorem covers that fit.

    If the fit learned its size N, `sizes` compares each sampled N with the theorem's design.
    """

    sizes: tuple[Size, ...] = ()

    @property
    def covered(self) -> bool | None:
        """False if any hypothesis is not met, else None if any is undecided, and else True."""
        statuses = {hypothesis.status for hypothesis in self}
        if "not met" in statuses:
            return False
        return None if "undecided" in statuses else True

    @property
    def summary(self) -> str:
        if self.covered is None:
            return "No hypothesis fails, but some are undecided, so the theorem is not claimed."
        if self.covered:
            return (
                "This fit meets every hypothesis that can be checked. The verdict rests on (18′), "
                "the form of (18) that the proof uses. The theorem is about the limit of many "
                "rows, and gives no error bar at this n."
            )
        failed = sum(hypothesis.met is False for hypothesis in self)
        measured = "Contraction with a learned N is not proved by Theorem 3. " if self.sizes else ""
        return (
            f"The theorem does not cover this fit: it misses {failed} of the {len(self)} "
            f"hypotheses. {measured}That says nothing against the fit. Judge it by its diagnostics "
            "and by cross-validation."
        )

    def to_dict(self) -> dict[str, Any]:
        items = [plain(hypothesis) | {"met": hypothesis.met} for hypothesis in self]
        found = {"covered": self.covered, "summary": self.summary, "hypotheses": items}
        return found | ({"sizes": [size._asdict() for size in self.sizes]} if self.sizes else {})

    def __str__(self) -> str:
        lines = (f"{item.status:<9}  {item.name}: {item.detail}" for item in self)
        return "\n".join([*lines, "", self.summary])


def check_fit(
    model: Any,
    s: Number | None = None,
    p: Number | None = None,
    m: Number | None = None,
    K: float = 5,
) -> Hypotheses:
    """The hypotheses of Theorem 3 for a fitted `BesovRegressor` or `BesovClassifier`.

    `s` and `p` name the Besov space, and default to the model's own settings. `m` and `K` are as
    in `design`. A fit that learned its size N is never covered: the result says what holds for each
    N among its draws.

    >>> print(check_fit(BesovRegressor().fit(X, y), s=0.63))  # doctest: +SKIP
    """
    if not hasattr(model, "specification_"):
        raise InputError("check_fit needs a fitted model. Call fit(X, y) first.")
    given = {name: value for name, value in {"s": s, "p": p}.items() if value is not None}
    return hypotheses(**model.theorem_arguments() | given, m=m, K=K)


@precise
def hypotheses(
    specification: Specification,
    *,
    rows: int,
    inputs: int,
    bound: float | None,
    s: Number | None = None,
    p: Number = math.inf,
    m: Number | None = None,
    K: float = 5,
    c: Real | None = None,
    largest: float | None = None,
    exact: bool | None = None,
    weighted: bool = False,
    set_aside: int = 0,
    distinct: int | None = None,
    drawn_sizes: Sequence[int] = (),
) -> Hypotheses:
    """The hypotheses of Theorem 3 for a model of `rows` rows and `inputs` encoded inputs.

    `bound` is F. If `c` is not given, B is the point at which the priors are truncated. `largest`
    is the largest unclipped |f| of any draw on the training rows, and `exact` says whether the
    sampler targets the posterior exactly. `weighted` says that the rows' weights differ, and
    `set_aside` counts the outliers left out. `distinct` is the smallest number of distinct values
    in any input. If the size N has a prior, `drawn_sizes` holds each draw's N.
    """
    rows, inputs = whole(rows, "rows", 2), whole(inputs, "inputs", 1)
    priors = [prior for layer in specification.layers for prior in (layer.weights, layer.biases)]
    truncations = [end for prior in priors if (end := slab_of(prior).support) < math.inf]
    B, design = max(truncations, default=1.0), None
    if s is not None:
        design = sizing.design(rows, inputs, s, p, m, K, 1 if c is None else c)
        if c is None and truncations:
            c = mpmath.mpf(B) / design.B
            design = replace(sizing.design(rows, inputs, s, p, m, K, c), B=B)
        B = design.B

    found = Hypotheses(_noise(specification, weighted))
    cube = "[0, 1]^d" if specification.unit_cube else "[−1, 1]^d, and (1) has [0, 1]^d"
    found.append(_judged("Domain", specification.unit_cube, f"the network's inputs lie in {cube}"))
    if specification.sizes:
        found.sizes = tuple(
            size_at(rows, specification.sizes, int(N), times / len(drawn_sizes))
            for N, times in sorted(Counter(drawn_sizes).items())
        )
        found.append(_one_size(specification.sizes, found.sizes, design))
        found += _each_size(found.sizes, max(truncations))
    else:
        found += _architecture(specification, inputs, design)
        found += _priors(specification, B, design)
    has_process = any(member.kernel for member in specification.stack)
    parts = {"a linear part": specification.linear, "a Gaussian process": has_process}
    if others := " and ".join(name for name, is_present in parts.items() if is_present):
        detail = f"the prior adds {others} to f, and (2) has the network alone"
        found.append(_judged("Network alone", False, detail))
    found.append(_bound_on_f(bound, largest))
    if len(specification.stack) > 1:
        detail = f"the draws pool {len(specification.stack)} models, weighted by held-out rows"
        found.append(_judged("Posterior", False, f"{detail}, so they are no single posterior"))
    elif exact is not None:
        detail = "the sampler targets the posterior" if exact else "the sampler is approximate"
        found.append(_judged("Posterior", exact, detail))
    space = f"a Besov space with {_indices(design)}" if design else "a Besov space"
    found.append(Hypothesis("True function", "assumed", f"it lies in {space}, and within ±F"))
    found.append(_data(rows, set_aside, distinct))
    return found


def _judged(name: str, met: bool | None, detail: str) -> Hypothesis:
    return Hypothesis(name, _STATUS[met], detail)


def _indices(design: Design) -> str:
    return f"s = {design.s:g} and p = {show(design.p)}"


def _data(rows: int, set_aside: int, distinct: int | None) -> Hypothesis:
    faults = []
    if set_aside:
        faults.append(f"{set_aside:,} of the rows were set aside for their y, unlike in (1)")
    if distinct is not None and rows - distinct > _MAX_TIES * rows:
        ties = f"an input has {distinct:,} distinct values in {rows:,} rows"
        faults.append(f"{ties}, and (1) draws the inputs from a density, under which none repeats")
    assumed = "the rows are independent, with a bounded density of inputs and fixed units"
    return Hypothesis("Data", "not met" if faults else "assumed", "; ".join(faults) or assumed)


def _noise(specification: Specification, weighted: bool) -> Iterator[Hypothesis]:
    likelihood, fault = likelihood_of(specification.likelihood), None
    if likelihood.kind != gaussian.Gaussian.kind:
        fault = f"the distribution of y is {likelihood.title}"
    elif weighted:
        fault = "weights give the rows different variances"
    stated = "Gaussian noise, with one variance"
    detail = f"{fault}, and (1) has {stated}" if fault else f"the model has {stated}"
    yield _judged("Gaussian noise", not fault, detail)
    known = likelihood.known_sd is not None
    yield _judged("Known σ", known, "σ is given" if known else "no σ is given")


def _architecture(model: Specification, inputs: int, design: Design | None) -> Iterator[Hypothesis]:
    L, W = model.architecture.hidden_layers + 1, int(model.architecture.width)
    if design is None:
        # L is smallest at N = 2 with s and 1/p near 0, except that d = m = 1 always has L = 3.
        least = network_size(2, besov_class(inputs, 1e-6, 1e5, m=2 if inputs == 1 else 1)).L
        if least > L and (inputs, L) != (1, 3):
            yield _judged("Depth", False, f"L = {L}, and (4) has {least} or more for any s")
        else:
            yield _judged("Depth", None, f"L = {L}; {_GIVE_S}")
        if W % (2 * inputs) or 40 * inputs > W:
            need = f"a multiple of {2 * inputs:,} from {40 * inputs:,} on"
            yield _judged("Width", False, f"W = {W:,}, and (4) has {need} for any s")
        else:
            yield _judged("Width", None, f"W = {W:,}; {_GIVE_S}")
        return

    yield _judged("Depth", L == design.L, f"L = {L}, and (4) has {design.L:,}, of order log n")
    order = f"of order N = {design.N:,}"
    yield _judged("Width", W == design.W, f"W = {W:,}, and (4) has {design.W:,}, {order}")
    units = [inputs, *[W] * (L - 1), 1]
    large = sum(
        count * safe_exp(prior.log_tail(design.a_n))
        for below, size, layer in zip(units, units[1:], model.layers, strict=False)
        for count, prior in ((size * below, layer.weights), (size, layer.biases))
    )
    if mpmath.isnan(large):
        yield _judged("Sparsity", None, "a prior cannot give its tail at a_n")
        return
    expected = f"about {int(mpmath.nint(large)):,} parameters exceed a_n a priori"
    allowed = f"(4) allows S = {design.S:,}, of order N log n"
    yield _judged("Sparsity", large <= design.S, f"{expected}, and {allowed}")


def _one_size(prior: Sizes, drawn: Sequence[Size], design: Design | None) -> Hypothesis:
    detail = f"N has a prior on 1 to {len(prior.inclusions):,}, and (2) fixes it by n and s"
    if design:
        detail += f". For {_indices(design)}, (4) has L = {design.L:,} and N = {design.N:,}"
    if design and drawn:
        share = sum(size.probability for size in drawn if (size.L, size.N) == (design.L, design.N))
        detail += f", as do {percent(share)} of the draws"
    return _judged("One size", False, detail)


def _each_size(drawn: Sequence[Size], B: Real) -> Iterator[Hypothesis]:
    """The hypotheses given each N. Consecutive sizes with the same verdict share one entry."""
    for (is_design, is_sparse), run in groupby(drawn, lambda size: (bool(size.s), size.K > 4)):
        group = list(run)
        N, W, S, s, p, K = (_range_text(group, name) for name in ("N", "W", "S", "s", "p", "K"))
        network = f"L = {group[0].L}, W = {W}, S = {S} and B = {show(B)}"
        verdict = "no design (4), which has L = 3 only for 0 < s < 1, where n^(1/3) < N < n"
        if is_design:
            verdict = (
                f"the design (4) for s = {s} with p = {p}. One density serves all parameters, with "
                "the shape, the spike (16) and the cut at B that the theorem asks"
            )
        rate = f"The inclusion rate is ηS/T with K = {K}"
        if not is_sparse:
            rate += ", and (17) needs K > 4"
        elif is_design:
            rate += ", so (17) holds at this n, though for any fixed s that K falls to 0 as n grows"
        share = percent(min(round(sum(size.probability for size in group), 9), 1))
        detail = f"in {share} of the draws, {network} are {verdict}. {rate}"
        yield _judged(f"Given N = {N}", is_design and is_sparse, detail)


def _range_text(group: Sequence[Size], name: str) -> str:
    ends = (getattr(size, name) or 0 for size in (group[0], group[-1]))
    return " to ".join(dict.fromkeys(map(show, ends)))


def _priors(specification: Specification, B: Real, design: Design | None) -> Iterator[Hypothesis]:
    layers, faults = specification.layers, []
    if any(layer.weights != layers[0].weights or layer.biases != layer.weights for layer in layers):
        faults.append("the density differs between layers, or between weights and biases")
    if any(layer.hyperprior for layer in layers):
        faults.append("hyperpriors make the parameters of a layer dependent")
    detail = "; ".join(faults) or "all parameters are independent draws from one density, as in (3)"
    yield _judged("One density", not faults, detail)
    for layer, run in groupby(enumerate(layers, 1), key=lambda item: item[1]):
        first, *rest = (position for position, _ in run)
        name = f"Prior of layers {first} to {rest[-1]}" if rest else f"Prior of layer {first}"
        yield _judged(name, *_check_layer(layer, B, design))


def _check_layer(layer: LayerPrior, B: Real, design: Design | None) -> tuple[bool | None, str]:
    """Whether the layer's two priors meet the conditions, or None if undecided, and why."""
    weights, biases = (_check_prior(prior, B, design) for prior in (layer.weights, layer.biases))
    if layer.hyperprior:
        learned = "their rate and slab are learned, and the theorem fixes g by n alone"
        weights = False, f"{learned}; {weights[1]}" if weights[0] is False else learned
    if weights == biases:
        return weights
    worst = min(weights[0], biases[0], key=(False, None, True).index)
    return worst, f"Weights: {weights[1]}. Biases: {biases[1]}"


def _check_prior(prior: Prior, B: Real, design: Design | None) -> tuple[bool | None, str]:
    slab, shape = slab_of(prior), check_shape(prior, B)
    faults = [] if shape.holds else [shape.detail]
    if isinstance(slab, Gaussian | Laplace | Horseshoe | Student) and slab.support == math.inf:
        faults.append("with no cut at B, (18′) and (19) cannot both hold")
    conditions = check_conditions(prior, design) if design else {}
    if design and conditions["17"].holds is False:
        faults.append(f"(16) and (17) fail at a_n = {show(design.a_n)}: {conditions['17'].detail}")
    if faults:
        return False, "; ".join(faults)
    if design is None:
        return None, f"the shape is admitted; {_GIVE_S} (16) to (19)"
    if conditions["16"].margin == 0 and is_cut_at(prior, B) and isinstance(slab, Uniform | Student):
        proved = f"{prior} is calibrated, from a family proved to meet (16), (17), (18′) and (19)"
        return True, proved + ("; no prior meets (18) as printed at L = 3" if design.L == 3 else "")
    ratios = f"{conditions['18_prime'].detail} and {conditions['19'].detail}"
    return None, f"{ratios}; one n cannot decide these, so give the family to check_prior"


def _bound_on_f(bound: float | None, largest: float | None) -> Hypothesis:
    """The likelihood does not clip f, so the theorem applies only to draws within ±F."""
    if bound is None or not 0 < bound < math.inf:
        return _judged("Bound F", False, "f has no bound 0 < F < ∞")
    clip = f"only predictions are clipped at F = {bound:.4g}, in standardised units"
    if largest is None:
        return _judged("Bound F", None, f"{clip}, so the draws must stay within ±F")
    detail = f"{clip}, and the draws' largest |f| on the rows is {largest:.4g}"
    return _judged("Bound F", largest <= bound, detail)
