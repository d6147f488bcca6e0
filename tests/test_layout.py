"""Imports point one way, in the order of the table in docs/layout.md."""

import ast
import re
from pathlib import Path

import besovnet

ROOT = Path(besovnet.__file__).parent
PAGE = Path(__file__).parent.parent / "docs" / "layout.md"
ORDER = re.findall(r"^\| `(\w+)(?:/|\.py)` \|", PAGE.read_text(encoding="utf-8"), re.MULTILINE)
PARTS = {path.stem for path in ROOT.iterdir() if path.suffix == ".py" or any(path.glob("*.py"))}


def imported_parts(path):
    names = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return {name.split(".")[1] for name in names if name.startswith("besovnet.")} & set(ORDER)


def test_the_page_lists_every_part():
    assert set(ORDER) == PARTS - {"__init__", "__main__"}


def test_no_part_imports_one_above_it():
    upward = [
        (str(path.relative_to(ROOT)), other)
        for place, part in enumerate(ORDER)
        for path in [*ROOT.glob(f"{part}.py"), *ROOT.glob(f"{part}/**/*.py")]
        for other in imported_parts(path) & set(ORDER[:place])
    ]
    assert upward == []
