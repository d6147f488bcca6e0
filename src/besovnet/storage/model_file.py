"""Everything that a fit leaves behind, and its file."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from besovnet.encoding.encoder import Encoder
from besovnet.model.specification import Specification
from besovnet.posterior.predictive import Posterior
from besovnet.storage import archive, records, training


@dataclass(frozen=True, eq=False)
class Fit:
    settings: dict[str, Any]  # the estimator's, as they were for this fit
    seed: int
    specification: Specification
    encoder: Encoder
    table: pd.DataFrame  # the training columns in use
    inputs: np.ndarray  # (rows, inputs): the same, encoded
    target: np.ndarray  # (rows,)
    target_name: str | None
    posterior: Posterior
    interrupted: bool
    # Only extending a fit reads the engine's state, and only the release that wrote it can.
    state: archive.Arrays
    state_release: str


def save(fit: Fit, path: archive.PathLike) -> None:
    posterior = fit.posterior
    draws, arrays = records.draws_record(posterior.draws)
    table, table_arrays = training.table_record(fit.table)
    document = {
        "settings": records.settings_record(fit.settings),
        "seed": fit.seed,
        "specification": records.specification_record(fit.specification),
        "encoder": fit.encoder.to_dict(),
        "table": table,
        "target_name": fit.target_name,
        "center": posterior.center,
        "scale": posterior.scale,
        "clip": posterior.clip,
        "noise_range": posterior.noise_range,
        "draws": draws,
        "interrupted": fit.interrupted,
        "state_release": fit.state_release,
    }
    arrays |= {"inputs": fit.inputs, "target": fit.target} | table_arrays
    archive.write(path, "model", document, arrays | records.filed_under("state", fit.state))


def load(path: archive.PathLike) -> Fit:
    with archive.reading(path, "model") as (document, arrays):
        least, greatest = document["noise_range"]
        fit = Fit(
            settings=records.settings_from(document["settings"]),
            seed=int(document["seed"]),
            specification=records.specification_from(document["specification"]),
            encoder=Encoder.from_dict(document["encoder"]),
            table=training.table_from(document["table"], arrays, len(arrays["target"])),
            inputs=arrays["inputs"],
            target=arrays["target"],
            target_name=document["target_name"],
            posterior=Posterior(
                records.draws_from(document["draws"], arrays),
                center=float(document["center"]),
                scale=float(document["scale"]),
                clip=float(document["clip"]),
                noise_range=(float(least), float(greatest)),
            ),
            interrupted=bool(document["interrupted"]),
            state=records.found_under("state", arrays),
            state_release=str(document["state_release"]),
        )
        _check(fit)
    return fit


def _check(fit: Fit) -> None:
    posterior = fit.posterior
    inputs = posterior.draws.networks.sizes[0, 0]
    sound = (
        fit.inputs.shape == (*fit.target.shape, inputs)
        and all(a.dtype == np.float64 and np.isfinite(a).all() for a in (fit.inputs, fit.target))
        and fit.encoder.transform(fit.table.iloc[:1]).shape == (1, inputs)
        and math.isfinite(posterior.center)
        and 0 < posterior.scale < math.inf
        and 0 <= posterior.clip < math.inf
        and 0 < posterior.noise_range[0] <= posterior.noise_range[1] < math.inf
    )
    if not sound:
        raise ValueError("the parts of the model do not fit together")
