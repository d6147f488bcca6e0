"""The command line knows the families only from their registry."""

import ast
from pathlib import Path

import pytest

import besovnet.cli
from besovnet import BesovRegressor, InputError
from besovnet.cli.options import Columns, Reading, Settings
from besovnet.cli.problem import read_problem
from besovnet.family_names import FAMILIES, Family


def test_the_help_lists_every_family(run):
    text = " ".join(run("fit", "--help").out.split())
    assert all(f"{name} ({family.purpose})" in text for name, family in FAMILIES.items())


def test_a_family_that_is_registered_can_be_chosen(run, monkeypatch):
    with pytest.raises(InputError, match="family must be"):
        BesovRegressor(family="tallies").check_settings()
    monkeypatch.setitem(FAMILIES, "tallies", Family(FAMILIES["poisson"].likelihood, "notches"))
    Path("data.csv").write_text("x,years,y\n1,2,0\n2,1,4\n3,5,5\n")
    columns = Columns("y", exposure="years")
    model, _, known = read_problem("data.csv", columns, Settings(family="tallies"), Reading())
    assert model.check_settings().family == "tallies"
    assert list(known["exposure"]) == [2, 1, 5]


def test_the_commands_use_no_private_attribute_of_another_object():
    private = [
        f"{path.name}: {ast.unparse(node)}"
        for path in Path(besovnet.cli.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not node.attr.endswith("__")
        and node.attr not in ("_asdict", "_replace")  # These are public methods of a named tuple.
    ]
    assert private == []
