"""The command line knows the families only from their registry."""

import ast
from pathlib import Path

import pytest

import besovnet.cli
from besovnet import BesovRegressor, InputError
from besovnet.cli.options import Columns, Reading, Settings
from besovnet.cli.problem import read_problem
from besovnet.likelihoods import FAMILIES, Family


def test_a_family_that_is_registered_is_offered_and_chosen(run, monkeypatch):
    with pytest.raises(InputError, match="family must be"):
        BesovRegressor(family="tallies").check_settings()
    monkeypatch.setitem(FAMILIES, "tallies", Family(FAMILIES["poisson"].likelihood, "notches"))
    assert "tallies (notches)" in " ".join(run("fit", "--help").out.split())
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
