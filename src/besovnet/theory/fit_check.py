"""Does the theorem cover this fit? Each hypothesis, met or not."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import mpmath
import numpy as np

from besovnet.errors import InputError
from besovnet.likelihoods import gaussian, likelihood_of
from besovnet.likelihoods.base import Likelihood
from besovnet.model.priors import (
    Gaussian,
    Horseshoe,
    Laplace,
    Prior,
    SpikeAndSlab,
    Student,
    Uniform,
)
from besovnet.model.reals import Real, safe_exp
from besovnet.model.specification import LayerPrior, Sizes, Specification
from besovnet.theory.adaptive import Size, size_at
from besovnet.theory.calibration import is_cut_at
from besovnet.theory.conditions import check_conditions
from besovnet.theory.exact import Number, precise, show, whole
from besovnet.theory.hypothesis import Hypotheses, Hypothesis, Status
from besovnet.theory.shape import shape_flaw
from besovnet.theory.sizing import BesovClass, Design, design, sizes
from besovnet.wording import percent

_GIVE_S = "give the smoothness s to decide"
_MOST_TIES = 0.1  # the share of rows whose input may repeat another's, as rounding makes some do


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

    `bound` is F. Without `c`, B is where the priors are cut off. Once there are draws, `largest`
    is their largest unclipped |f| on the rows, and `exact` says whether they target the posterior.
    `weighted` says that the rows' weights differ, and `set_aside` counts the outliers left out.
    `distinct` is the fewest values that an input takes, and `drawn_sizes` has each draw's N where
    the size has a prior.
    """
    rows, inputs = whole(rows, "rows", 2), whole(inputs, "inputs", 1)
    priors = [prior for layer in specification.layers for prior in (layer.weights, layer.biases)]
    cuts = [cut for prior in priors if (cut := _body(prior).support) < math.inf]
    B, plan = max(cuts, default=1.0), None
    if s is not None:
        plan = design(rows, inputs, s, p, m, K, 1 if c is None else c)
        if c is None and cuts:
            plan = replace(design(rows, inputs, s, p, m, K, mpmath.mpf(B) / plan.B), B=B)
        B = plan.B

    found = Hypotheses(_noise(likelihood_of(specification.likelihood), weighted))
    cube = "[0, 1]^d" if specification.unit_cube else "[−1, 1]^d, and (1) has [0, 1]^d"
    found.append(_decided("Domain", specification.unit_cube, f"the network's inputs lie in {cube}"))
    if specification.sizes:
        drawn = np.unique(drawn_sizes, return_counts=True)
        found.sizes = tuple(
            size_at(rows, specification.sizes, int(N), int(times) / len(drawn_sizes))
            for N, times in zip(*drawn, strict=True)
        )
        found.append(_one_size(specification.sizes, found.sizes, plan))
        found += _each_size(found.sizes, max(cuts))
    else:
        found += _architecture(specification, inputs, plan)
    is_wide = any(member.kernel for member in specification.stack)
    if others := ["a linear part"] * specification.linear + ["a Gaussian process"] * is_wide:
        detail = f"the prior adds {' and '.join(others)} to f, and (2) has the network alone"
        found.append(_decided("Network alone", False, detail))
    if not specification.sizes:
        found += _priors(specification, B, plan)
    found.append(_bounded(bound, largest))
    if len(specification.stack) > 1:
        detail = f"the draws pool {len(specification.stack)} models, weighted by held-out rows"
        found.append(_decided("Posterior", False, f"{detail}, so they are no single posterior"))
    elif exact is not None:
        detail = "the sampler targets the posterior" if exact else "the sampler is approximate"
        found.append(_decided("Posterior", exact, detail))
    space = (
        f"the Besov space with s = {plan.s:g} and p = {show(plan.p)}" if plan else "a Besov space"
    )
    found.append(Hypothesis("True function", "assumed", f"it lies in {space}, and within ±F"))
    found.append(_data(rows, set_aside, distinct))
    return found


def _data(rows: int, set_aside: int, distinct: int | None) -> Hypothesis:
    faults = []
    if set_aside:
        faults.append(
            f"{set_aside:,} of the rows were set aside for their y, and (1) keeps every row"
        )
    if distinct is not None and rows - distinct > _MOST_TIES * rows:
        faults.append(
            f"an input's distinct values number {distinct:,} in {rows:,} rows, and (1) draws the "
            "inputs from a density, under which none repeats"
        )
    assumed = "the rows are independent, with a bounded density of inputs and fixed units"
    return Hypothesis("Data", "not met" if faults else "assumed", "; ".join(faults) or assumed)


def _decided(name: str, met: bool, detail: str) -> Hypothesis:
    return Hypothesis(name, "met" if met else "not met", detail)


def _body(prior: Prior) -> Prior:
    return prior.slab if isinstance(prior, SpikeAndSlab) else prior


def _noise(likelihood: Likelihood, weighted: bool) -> Iterator[Hypothesis]:
    fault = None
    if likelihood.kind != gaussian.Gaussian.kind:
        fault = f"the law of y is {likelihood.title}"
    elif weighted:
        fault = "weights give the rows different variances"
    stated = "Gaussian noise, with one variance"
    detail = f"{fault}, and (1) has {stated}" if fault else f"the model has {stated}"
    yield _decided("Gaussian noise", not fault, detail)
    known = likelihood.known_sd is not None
    yield _decided("Known σ", known, "σ is given" if known else "no σ is given")


def _architecture(
    specification: Specification, inputs: int, plan: Design | None
) -> Iterator[Hypothesis]:
    L, W = specification.architecture.hidden_layers + 1, int(specification.architecture.width)
    if plan is None:
        # L is least for two terms, as s and 1/p vanish. The exception is d = m = 1, where L = 3.
        least = sizes(2, BesovClass.of(inputs, 1e-6, 1e5, m=2 if inputs == 1 else 1)).L
        if least > L and (inputs, L) != (1, 3):
            yield _decided("Depth", False, f"L = {L}, and (4) has {least} or more for any s")
        else:
            yield Hypothesis("Depth", "undecided", f"L = {L}; {_GIVE_S}")
        if W % (2 * inputs) or 40 * inputs > W:
            need = f"a multiple of {2 * inputs:,} from {40 * inputs:,} on"
            yield _decided("Width", False, f"W = {W:,}, and (4) has {need} for any s")
        else:
            yield Hypothesis("Width", "undecided", f"W = {W:,}; {_GIVE_S}")
        return

    yield _decided("Depth", L == plan.L, f"L = {L}, and (4) has {plan.L:,}, of order log n")
    order = f"of order N = {plan.N:,}"
    yield _decided("Width", W == plan.W, f"W = {W:,}, and (4) has {plan.W:,}, {order}")
    units = [inputs, *[W] * (L - 1), 1]
    large = sum(
        size * (below * _share(layer.weights, plan) + _share(layer.biases, plan))
        for below, size, layer in zip(units, units[1:], specification.layers, strict=False)
    )
    if mpmath.isnan(large):
        yield Hypothesis("Sparsity", "undecided", "a prior cannot give its tail at a_n")
        return
    expected = f"about {int(mpmath.nint(large)):,} parameters exceed a_n a priori"
    allowed = f"(4) allows S = {plan.S:,}, of order N log n"
    yield _decided("Sparsity", large <= plan.S, f"{expected}, and {allowed}")


def _one_size(prior: Sizes, drawn: Sequence[Size], plan: Design | None) -> Hypothesis:
    detail = f"N has a prior on 1 to {len(prior.inclusions):,}, and (2) fixes it by n and s"
    if plan:
        detail += f". For s = {plan.s:g} and p = {show(plan.p)}, (4) has L = {plan.L:,}"
        detail += f" and N = {plan.N:,}"
        if drawn:
            share = sum(size.probability for size in drawn if (size.L, size.N) == (plan.L, plan.N))
            detail += f", as do {percent(share)} of the draws"
    return _decided("One size", False, detail)


def _each_size(drawn: Sequence[Size], B: Real) -> Iterator[Hypothesis]:
    """What holds given N. Neighbouring sizes with one verdict share a line."""
    for (is_design, is_sparse), run in groupby(drawn, lambda size: (bool(size.s), size.K > 4)):
        group = list(run)
        N, W, S, s, p, K = (_span(group, name) for name in ("N", "W", "S", "s", "p", "K"))
        network = f"L = {group[0].L}, W = {W}, S = {S} and B = {show(B)}"
        if is_design:
            design_is = (
                f"{network} are the design (4) for s = {s} with p = {p}. One density serves all "
                "parameters, with the shape, the spike (16) and the cut at B that the theorem asks"
            )
        else:
            design_is = (
                f"{network} are no design (4), which has L = 3 only for 0 < s < 1, where "
                "n^(1/3) < N < n"
            )
        rate = f"The inclusion rate is ηS/T with K = {K}"
        if not is_sparse:
            rate += ", and (17) needs K > 4"
        elif is_design:
            rate += ", so (17) holds at this n, though for any fixed s that K falls to 0 as n grows"
        share = percent(min(round(sum(size.probability for size in group), 9), 1))
        detail = f"in {share} of the draws, {design_is}. {rate}"
        yield _decided(f"Given N = {N}", is_design and is_sparse, detail)


def _span(group: Sequence[Size], name: str) -> str:
    ends = (getattr(size, name) or 0 for size in (group[0], group[-1]))
    return " to ".join(dict.fromkeys(map(show, ends)))


def _priors(specification: Specification, B: Real, plan: Design | None) -> Iterator[Hypothesis]:
    yield _one_density(specification)
    for layer, run in groupby(enumerate(specification.layers, 1), key=lambda item: item[1]):
        first, *rest = (position for position, _ in run)
        name = f"Prior of layers {first} to {rest[-1]}" if rest else f"Prior of layer {first}"
        yield Hypothesis(name, *_layer(layer, B, plan))


def _share(prior: Prior, plan: Design) -> Real:
    return safe_exp(prior.log_tail(plan.a_n))


def _one_density(specification: Specification) -> Hypothesis:
    layers = specification.layers
    faults = []
    if any(
        prior != layers[0].weights for layer in layers for prior in (layer.weights, layer.biases)
    ):
        faults.append("the density differs between layers, or between weights and biases")
    if any(layer.hyperprior for layer in layers):
        faults.append("hyperpriors make the parameters of a layer dependent")
    detail = "; ".join(faults) or "all parameters are independent draws from one density, as in (3)"
    return _decided("One density", not faults, detail)


def _layer(layer: LayerPrior, B: Real, plan: Design | None) -> tuple[Status, str]:
    results = {"weights": _prior(layer.weights, B, plan)}
    results["biases"] = (
        results["weights"] if layer.biases == layer.weights else _prior(layer.biases, B, plan)
    )
    if layer.hyperprior:
        learned = "their rate and slab are learned, and the theorem fixes g by n alone"
        status, detail = results["weights"]
        results["weights"] = "not met", f"{learned}; {detail}" if status == "not met" else learned
    if results["weights"] == results["biases"]:
        return results["weights"]
    statuses = {status for status, _ in results.values()}
    worst: Status = (
        "not met" if "not met" in statuses else "undecided" if "undecided" in statuses else "met"
    )
    return worst, ". ".join(f"{part.title()}: {detail}" for part, (_, detail) in results.items())


def _prior(prior: Prior, B: Real, plan: Design | None) -> tuple[Status, str]:
    body, faults = _body(prior), []
    if flaw := shape_flaw(prior, B):
        faults.append(flaw.what)
    if isinstance(body, Gaussian | Laplace | Horseshoe | Student) and body.support == math.inf:
        faults.append("with no cut at B, (18′) and (19) cannot both hold")
    if plan is None:
        if faults:
            return "not met", "; ".join(faults)
        return "undecided", f"the shape is admitted; {_GIVE_S} (16) to (19)"

    at = check_conditions(prior, plan)
    if at["17"].holds is False:
        faults.append(
            f"(16) and (17) fail, as P(|θ| > a_n = {show(plan.a_n)}) is {show(at['17'].value)} "
            f"and must not pass {show(mpmath.exp(plan.log_share))}"
        )
    if faults:
        return "not met", "; ".join(faults)
    if at["16"].margin == 0 and is_cut_at(prior, B) and isinstance(body, Uniform | Student):
        proved = f"{prior} is calibrated, from a family proved to meet (16), (17), (18′) and (19)"
        return "met", proved + "; no prior meets (18) as printed when L = 3" * (plan.L == 3)
    ratios = f"{at['18_prime'].detail} and {at['19'].detail}"
    return "undecided", f"{ratios}; one n cannot decide these, so give the family to check_prior"


def _bounded(bound: float | None, largest: float | None) -> Hypothesis:
    """The likelihood sees the unclipped network, so the theorem speaks of the draws within ±F."""
    name = "Bound F"
    if bound is None or not 0 < bound < math.inf:
        return _decided(name, False, "f has no bound 0 < F < ∞")
    detail = (
        f"predictions are clipped at F = {bound:.4g} in standardised units, the likelihood is not"
    )
    if largest is None:
        return Hypothesis(name, "undecided", f"{detail}, so the draws must stay within ±F")
    within = "every draw stays within it" if largest <= bound else "some draws pass it"
    return _decided(
        name, largest <= bound, f"{detail}, and {within} on the rows (largest |f|: {largest:.4g})"
    )
