"""The flags that say which rows to keep, and which to hold out together."""

import numpy as np
import pandas as pd
import pytest

import besovnet

FIT = ("fit", "table.csv", "--target", "y", "--out", "m", "--chains", 2, "--draws", 4, "--seed", 0)


@pytest.fixture
def table(run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"ward": list("abcdefghij") * 8, "dose": rng.random(80).round(3)})
    table["y"] = rng.normal(3 * table.dose, 0.2).round(3)
    table.loc[5, "y"] = 5000
    table.to_csv("table.csv", index=False)
    return table


@pytest.mark.parametrize(
    ("flags", "advice", "dropped"),
    [
        ([], ["--drop-outliers"], 0),
        (["--drop-outliers"], ["--keep-outliers"], 1),
        (["--keep-outliers"], [], 0),
    ],
)
def test_the_flags_for_outliers(run, table, flags, advice, dropped):
    printed = run(*FIT, *flags)
    known = ("--drop-outliers", "--keep-outliers")
    assert [flag for flag in known if flag in printed.out + printed.err] == advice
    assert besovnet.load("m")._fit.set_aside.sum() == dropped


def test_group(run, table):
    assert "The 10 groups were held out whole" in run(*FIT, "--group", "ward").out
    assert (
        len(set(zip(table.ward, besovnet.load("m")._fit.observations.cluster, strict=True))) == 10
    )
    assert "wart" in run(*FIT, "--group", "wart", "--out", "other", code=1).err
