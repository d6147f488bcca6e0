import json
import math

import pytest

from besovnet import theory
from besovnet.cli import main

CANTOR = "--n 100 --d 1 --s 0.6309297535714574 --p inf"


@pytest.fixture
def run(capsys):
    def command(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        output = capsys.readouterr()
        assert stop.value.code == status, output.err
        if "--json" in line:
            return json.loads(output.out, parse_constant=pytest.fail)
        return output.err if status else output.out

    return command


def test_design(run):
    found = run("design --n 1e12 --d 5 --s 3 --p 1 --json")
    assert found == theory.design(10**12, 5, 3, 1).to_dict()
    assert found["T"] == 106636784490409468881
    found = run(f"design {CANTOR} --m 3 --K 6 --bound-constant 0.5 --json")
    assert [found[key] for key in ("m", "K", "B", "p", "nu")] == [3, 6, 4, "inf", None]
    table = run(f"design {CANTOR}")
    assert all(text in table for text in ("5,936,001", "47.5 MB", "not an error bar"))


def test_design_for_a_target_rate(run):
    found = run("design --d 1 --s 0.6309297535714574 --epsilon-below 1 --json")
    assert found["n"] == found["n_for_epsilon"] == 1_637_444
    assert "from n = 1,637,444 on" in run(f"design {CANTOR} --epsilon-below 1")


@pytest.mark.parametrize("name", theory.PRIOR_NAMES)
def test_check_prior(run, name):
    found = run(f"check-prior {name} {CANTOR} --json")
    assert found["meets_conditions"] is name.startswith("spike-")
    assert found["conditions"]["19"]["holds"] is None
    assert f"Verdict: {found['verdict']}." in run(f"check-prior {name} {CANTOR}")
    assert name in "".join(run("check-prior --help").split())


def test_check_prior_gives_each_condition_one_answer(run):
    lines = run(f"check-prior horseshoe {CANTOR}").splitlines()
    first = {line.split("  ")[0]: line for line in reversed(lines)}
    assert "yes, by proof" in first["(18′)"]
    assert "no, by proof" in first["(19)"]
    assert not any("undecided" in line for line in lines)
    assert "fails (margin" in run(f"check-prior student {CANTOR} --K0 5")


def test_check_prior_against_constants(run):
    found = run(f"check-prior student {CANTOR} --K0 5 --max-r18 99 --max-r18-prime 9 --json")
    holds = [found["conditions"][key]["holds"] for key in ("18", "18_prime", "19")]
    assert holds == [True, False, False]


@pytest.mark.parametrize("command", ["design", "check-prior laplace", "lemmas", "lemmas gaussian"])
def test_the_largest_n_prints(run, command):
    line = f"{command} --n 1e2000 --d 3 --s 1/100 --p 2"
    found = run(f"{line} --json")
    assert found.get("design", found)["n"] == 10**2000
    assert "n = 1.0e+2000" in run(line)


def test_lemmas(run):
    found = run(f"lemmas {CANTOR} --json")
    assert found["entropy"] == pytest.approx(422231549.6855064)
    assert found["sieve"]["log_bound"] == pytest.approx(-10.534204163570463)
    assert "not small enough" in run(f"lemmas {CANTOR}")
    assert run(f"lemmas {CANTOR} --kappa 8 --json")["sieve_suffices"] is True


def test_single_bounds(run):
    found = run("bound covering --epsilon 0.1 --L 3 --W 4 --S 10 --B 2 --json")
    assert found == {"log_covering_bound": pytest.approx(11 * math.log(20 * 3 * 2**3 * 5**6))}
    assert "1.5e-497" in run("bound perturbation --epsilon 1e-500 --L 3 --W 4 --B 2")
    found = run("bound binomial --trials 100 --a 0.5 --p 0.1 --json")
    assert found["relative_entropy"] == pytest.approx(math.log(5 / 3))
    assert found["log_binomial_tail_bound"] == pytest.approx(-100 * math.log(5 / 3))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("design --n 100 --d 2 --s 0.5 --p 1", "d(1/p − 1/2)₊ < s"),
        ("design --d 1 --s 1", "--n"),
        ("design --d 1 --s 1 --epsilon-below 0", "positive"),
        (f"check-prior cauchy {CANTOR}", "Choose from"),
        (f"check-prior gaussian {CANTOR} --K nan", "K > 4"),
        (f"lemmas {CANTOR} --kappa 0.5", "κ ≥ 1"),
        ("bound binomial --trials 9 --a 0.1 --p 0.5", "p < a"),
        ("bound covering --epsilon x --L 3 --W 4 --S 10 --B 2", "epsilon must be a number"),
    ],
)
def test_refusals(run, line, message):
    assert message in run(line, status=1)
