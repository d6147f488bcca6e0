"""A run in progress, on disk, tied to the data and the settings that it belongs to."""

import json
import os
from typing import Any

import besovnet
from besovnet import validation
from besovnet.engines.base import Run, Task
from besovnet.errors import InputError, warn
from besovnet.model.specification import LikelihoodSettings
from besovnet.storage import archive, records
from besovnet.tables.files import check_writable


class Checkpoint:
    """The file at `path`. It is read, and its place found writable, before any work begins."""

    def __init__(self, path: archive.PathLike) -> None:
        self._path = validation.file_path("checkpoint", path)
        self._has_warned = False
        self.seed: int | None = None  # of the saved run, if there is one
        if os.path.isfile(self._path):
            with archive.reading(self._path, "checkpoint") as (document, arrays):
                self.seed, self._release = int(document["seed"]), document["besovnet"]
                self._identity, draws = dict(document["identity"]), document["draws"]
                settings = records.converter.structure(self._identity["noise"], LikelihoodSettings)
                self._draws = records.draws_from(draws, arrays, settings) if draws else None
                self._state = records.found_under("state", arrays)
        check_writable(self._path)

    def resume(self, run: Run, engine: str, task: Task, extension: Any = None) -> bool:
        """Put the run where the saved one stopped, and return False if none was saved.

        For an extension, `extension` holds the number of draws so far and the number to add.
        """
        model = records.converter.unstructure(task.specification)
        identity = {
            "engine": engine,
            "data": task.data.digest(),
            **{"prior" if name == "layers" else name: part for name, part in model.items()},
            **{name: getattr(task, name) for name in ("treatment", "chains", "draws", "sampler")},
            "extension": extension,
        }
        self._heading = {"seed": task.seed, "identity": identity}
        if self.seed is None:
            return False
        self._refuse_another_run(json.loads(json.dumps(identity)), task.seed)
        try:
            run.restore(self._state, self._draws)
        except (LookupError, TypeError, ValueError) as error:
            raise self._refusal("does not fit this sampler. Delete it to start afresh.") from error
        del self._state, self._draws  # They can be large.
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
                warn(f"The fit goes on, but its checkpoint is not up to date. {error}")
            self._has_warned = True

    def _refuse_another_run(self, identity: dict[str, Any], seed: int) -> None:
        remedy = "Repeat the first command exactly to resume, or give the checkpoint another path."
        if self._release != besovnet.__version__:
            fault = f"is from besovnet {self._release}, and this is {besovnet.__version__}"
            raise self._refusal(f"{fault}. Resume with that release, or delete the checkpoint.")
        for name, ours in identity.items():
            if (theirs := self._identity.get(name)) != ours:
                is_record = isinstance(theirs, dict | list)
                setting = f"another {name} setting" if is_record else f"{name}={theirs!r}"
                others = {"data": "a fit to other data", "extension": "another stage of this fit"}
                owner = others.get(name, f"a fit with {setting}")
                raise self._refusal(f"belongs to {owner}. {remedy}")
        if self.seed != seed:
            raise self._refusal(f"belongs to a fit with seed {self.seed}, not {seed}. {remedy}")

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"The checkpoint {self._path} {reason}")
