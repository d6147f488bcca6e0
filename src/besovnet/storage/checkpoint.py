"""A run in progress, on disk, tied to the data and the settings that it belongs to."""

import json
import os
import warnings
from dataclasses import dataclass
from typing import Any

import besovnet
from besovnet.engines.base import Run, Task
from besovnet.errors import BesovWarning, InputError
from besovnet.model.specification import LikelihoodSettings
from besovnet.posterior.draws import Draws
from besovnet.storage import archive, records
from besovnet.tables.files import check_writable

_REMEDY = "Repeat the first command exactly to resume, or give the checkpoint another path."


@dataclass(frozen=True, eq=False)
class _Saved:
    release: str
    seed: int
    identity: dict[str, Any]
    state: archive.Arrays
    draws: Draws | None


class Checkpoint:
    """The file at `path`. It is read, or its place found writable, before any work begins."""

    def __init__(self, path: archive.PathLike) -> None:
        self._path = path
        self._saved = self._read() if os.path.isfile(path) else None
        self._heading: dict[str, Any] = {}
        self._has_warned = False
        check_writable(self._path)

    @property
    def seed(self) -> int | None:
        """The seed of the saved run, if there is one."""
        return self._saved.seed if self._saved else None

    def claim(self, engine: str, task: Task, extension: tuple[int, int] | None = None) -> None:
        """Tie the file to this task, and refuse it if it holds another's run.

        `extension` is the draws already kept and those now asked for, when a fit is extended.
        """
        model = records.converter.unstructure(task.specification)
        identity = {
            "engine": engine,
            "data": task.data.digest(),
            **{"prior" if name == "layers" else name: part for name, part in model.items()},
            "treatment": task.treatment,
            "chains": task.chains,
            "draws": task.draws,
            "sampler": task.sampler,
            "extension": extension,
        }
        self._heading = {"seed": task.seed, "identity": json.loads(json.dumps(identity))}
        if not (saved := self._saved):
            return
        if saved.release != besovnet.__version__:
            raise InputError(
                f"The checkpoint {self._path} is from besovnet {saved.release}, and this is "
                f"{besovnet.__version__}. Resume with that release, or delete the checkpoint."
            )
        for name, ours in self._heading["identity"].items():
            if (theirs := saved.identity.get(name)) != ours:
                raise InputError(
                    f"The checkpoint {self._path} belongs to {_other(name, theirs)}. {_REMEDY}"
                )
        if saved.seed != task.seed:
            raise InputError(
                f"The checkpoint {self._path} belongs to a fit with seed {saved.seed}, not "
                f"{task.seed}. Give that seed, or none, or give the checkpoint another path."
            )

    def resume(self, run: Run) -> bool:
        """Put the run where the saved one stopped. False if there is none."""
        if not (saved := self._saved):
            return False
        try:
            run.restore(saved.state, saved.draws)
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"The checkpoint {self._path} does not fit this sampler. Delete it to start afresh."
            ) from error
        self._saved = None
        return True

    def save(self, run: Run) -> None:
        """A write that fails, as on a full disk, costs a warning and not the run."""
        draws = run.draws()
        record, arrays = (None, {}) if draws is None else records.draws_record(draws)
        arrays |= records.filed_under("state", run.state())
        try:
            archive.write(self._path, "checkpoint", self._heading | {"draws": record}, arrays)
        except (InputError, OSError) as error:
            if not self._has_warned:
                message = f"The fit goes on, but its checkpoint is not up to date. {error}"
                warnings.warn(message, BesovWarning, stacklevel=2)
            self._has_warned = True

    def _read(self) -> _Saved:
        with archive.reading(self._path, "checkpoint") as (document, arrays):
            identity, draws = dict(document["identity"]), document["draws"]
            if draws:
                settings = records.converter.structure(identity["noise"], LikelihoodSettings)
                draws = records.draws_from(draws, arrays, settings)
            state = records.found_under("state", arrays)
            return _Saved(str(document["besovnet"]), int(document["seed"]), identity, state, draws)


def _other(name: str, theirs: Any) -> str:
    if name == "data":
        return "a fit to other data"
    if name == "extension":
        return "another stage of this fit"
    if isinstance(theirs, dict | list):
        return f"a fit with another {name} setting"
    return f"a fit with {name}={theirs!r}"
