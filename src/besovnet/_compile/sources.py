"""A digest of all the source that a module's compiled functions could depend on."""

import hashlib
import re
import sys
from functools import cache
from pathlib import Path

_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def source_digest(module: str) -> str:
    """A digest of the module's file, and of our files that it imports, directly or through others.

    Besides besovnet's files, those of the module's own package count as ours.
    """
    packages = {"besovnet", module.partition(".")[0]}
    found = [module]
    for importer in found:  # The list grows during the loop.
        for name in _imports(importer):
            if name.partition(".")[0] in packages and name in sys.modules and name not in found:
                found.append(name)
    return hashlib.sha256("".join(map(_source, found)).encode()).hexdigest()[:12]


@cache
def _imports(module: str) -> list[str]:
    """The dotted names that a module imports at its top level. Not all of them are modules."""
    names = []
    for origin, imported in _IMPORT.findall(_source(module)):
        words = re.split(r"[(,\s)]+", imported)
        names += [origin, *(f"{origin}.{word}".strip(".") for word in words)]
    return names


@cache
def _source(module: str) -> str:
    return Path(str(sys.modules[module].__file__)).read_text(encoding="utf-8")
