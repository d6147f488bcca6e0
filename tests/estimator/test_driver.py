"""Progress, Ctrl-C, checkpoints and extension, with the toy engine stopped at chosen steps."""

import io
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from estimator.toy_engine import WARM_UP, ToyRun

import besovnet
from besovnet import BesovRegressor, BesovWarning, InputError
from besovnet.engines import driver
from besovnet.storage import archive

pytestmark = [pytest.mark.usefixtures("toy"), pytest.mark.filterwarnings("error")]


class Killed(BaseException):
    """Stands for the end of the process: nothing catches it."""


class Terminal(io.StringIO):
    def isatty(self):
        return True


def model(**settings):
    return BesovRegressor(**{"random_state": 3, "draws": 10} | settings)


def at_step(step, act):
    return lambda run: act() if run.step == step else None


def ctrl_c():
    signal.raise_signal(signal.SIGINT)
    time.sleep(0)  # as joblib waits for its workers


def kill():
    raise Killed


def never(run):
    raise AssertionError("the sampler should not have run")


def assert_same(ours, theirs, X):
    np.testing.assert_array_equal(ours.sample_function(X), theirs.sample_function(X))


@pytest.fixture(autouse=True)
def _interactive(monkeypatch):
    """Python's own Ctrl-C handler, which a background job lacks, and a checkpoint every step."""
    monkeypatch.setattr(driver, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(driver, "_WORK_PER_WRITE", 0)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def test_away_from_a_terminal_only_the_compiling_is_mentioned(data, capsys):
    model().fit(*data)
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert "compiling" in err


def test_verbose_decides_what_a_log_gets(data, capsys):
    model(verbose=False).fit(*data)
    assert capsys.readouterr() == ("", "")
    model(verbose=True).fit(*data)
    log = capsys.readouterr().err
    assert log.index("compiling") < log.index("warming up") < log.index("sampling, 92%")
    assert "\x1b" not in log


def test_a_terminal_gets_a_bar(data, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    model().fit(*data)
    for part in ("compiling the sampler", "warming up", "sampling", "92%", "\x1b["):
        assert part in terminal.getvalue()
    assert sys.stderr is terminal


def test_fits_on_other_threads_draw_no_bar(data, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with ThreadPoolExecutor(1) as pool:
        assert len(pool.submit(model().fit, *data).result().draws_) == 20
    assert "\x1b" not in terminal.getvalue()


def killing_the_workers():
    signal.raise_signal(signal.SIGINT)
    raise RuntimeError("a worker was terminated")


@pytest.mark.parametrize("press", [ctrl_c, killing_the_workers])
def test_ctrl_c_keeps_the_draws_so_far_and_the_fit_can_go_on(data, toy, press):
    kept = 4
    toy(before_step=at_step(WARM_UP + 4, press))
    with pytest.warns(BesovWarning, match=f"Stopped early.* {2 * kept} draws"):
        stopped = model().fit(*data)
    toy()
    assert stopped.interrupted_
    assert_same(stopped, model(draws=kept).fit(*data), data[0])
    assert_same(stopped.extend(10 - kept), model().fit(*data), data[0])
    assert not stopped.interrupted_


def test_more_presses_while_the_draws_are_gathered_lose_nothing(data, toy, monkeypatch):
    def draws(run, draws=ToyRun.draws):
        ctrl_c()
        return draws(run)

    toy(before_step=at_step(WARM_UP + 4, ctrl_c))
    monkeypatch.setattr(ToyRun, "draws", draws)
    with pytest.warns(BesovWarning, match="Stopped early"):
        stopped = model().fit(*data)
    toy()
    assert len(stopped.draws_) == 8
    assert len(stopped.extend(1).draws_) == 10


def test_ctrl_c_before_any_draw_says_so_and_loses_no_earlier_fit(data, toy):
    fitted = model().fit(*data)
    toy(before_step=at_step(2, ctrl_c))
    with pytest.raises(KeyboardInterrupt, match="warming up, with no draws to keep"):
        fitted.fit(*data)
    toy(before_step=lambda run: ctrl_c())
    with pytest.raises(KeyboardInterrupt, match="no new draws"):
        fitted.extend(5)
    assert len(fitted.draws_) == 20


def test_an_engines_error_is_not_taken_for_ctrl_c_and_saves_the_checkpoint(
    data, toy, tmp_path, monkeypatch
):
    monkeypatch.setattr(driver, "CHECKPOINT_SECONDS", 1e9)
    toy(before_step=at_step(WARM_UP + 4, lambda: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        model().fit(*data, checkpoint=tmp_path / "run")
    steps = []
    toy(before_step=lambda run: steps.append(run.step))
    model().fit(*data, checkpoint=tmp_path / "run")
    assert steps[0] == WARM_UP + 4


@pytest.mark.parametrize(("step", "stop"), [(2, kill), (WARM_UP + 4, kill), (2, ctrl_c)])
def test_a_stopped_run_resumes_from_its_step_to_the_same_result(data, toy, tmp_path, step, stop):
    toy(before_step=at_step(step, stop))
    with pytest.raises((Killed, KeyboardInterrupt)):
        model(noise="student").fit(*data, checkpoint=tmp_path / "run")
    steps = []
    toy(before_step=lambda run: steps.append(run.step))
    resumed = model(noise="student", n_jobs=1).fit(*data, checkpoint=tmp_path / "run")
    assert steps == list(range(step, WARM_UP + 10))
    assert_same(resumed, model(noise="student").fit(*data), data[0])
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_with_no_seed_the_checkpoints_seed_is_taken(data, toy, tmp_path):
    first = model(random_state=None).fit(*data, checkpoint=tmp_path / "run")
    toy(before_step=never)
    again = model(random_state=None).fit(*data, checkpoint=tmp_path / "run")
    assert again.seed_ == first.seed_
    assert_same(again, first, data[0])


def test_another_fits_checkpoint_is_refused_and_left_alone(data, toy, tmp_path, monkeypatch):
    (X, y), path = data, tmp_path / "run"
    fitted = model().fit(X, y, checkpoint=path)
    saved = path.read_bytes()
    toy(before_step=never)
    for settings, table, message in [
        ({}, (X[::-1], y), "other data"),
        ({}, (X, y + 0.01 * (np.arange(120) == 5)), "other data"),
        ({"random_state": 4}, data, "seed 3, not 4"),
        ({"draws": 11}, data, "draws=10"),
        ({"chains": 3}, data, "chains=None"),
        ({"engine": "dense"}, data, "engine='sparse'"),
        ({"noise": 0.1}, data, "another noise"),
        ({"architecture": (1, 5)}, data, "another architecture"),
    ]:
        with pytest.raises(InputError, match=message):
            model(**settings).fit(*table, checkpoint=path)
    with pytest.raises(InputError, match="another stage"):
        fitted.extend(3, checkpoint=path)
    monkeypatch.setattr(besovnet, "__version__", "99", raising=False)
    with pytest.raises(InputError, match="this is 99"):
        model().fit(X, y, checkpoint=path)
    assert path.read_bytes() == saved


def test_a_file_that_is_no_checkpoint_is_never_overwritten(data, toy, tmp_path):
    model().fit(*data, checkpoint=tmp_path / "run").save(tmp_path / "model")
    (tmp_path / "data.csv").write_text("x,y\n1,2\n")
    (tmp_path / "cut").write_bytes((tmp_path / "run").read_bytes()[:-50])
    toy(before_step=never)
    faults = {"model": "a saved model", "data.csv": "not a besovnet checkpoint", "cut": "truncated"}
    for name, message in faults.items():
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=message):
            model().fit(*data, checkpoint=tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
    with pytest.raises(InputError, match="is a checkpoint, not a model"):
        besovnet.load(tmp_path / "run")


def test_an_unwritable_checkpoint_is_found_before_the_fit(data, toy, tmp_path):
    toy(before_step=never)
    for path in (tmp_path / "absent" / "run", tmp_path, f"{tmp_path}/new/", tmp_path / ("x" * 300)):
        with pytest.raises(InputError, match="Cannot write"):
            model().fit(*data, checkpoint=path)


def test_a_checkpoint_that_fails_midway_costs_one_warning_and_not_the_fit(
    data, tmp_path, monkeypatch
):
    monkeypatch.setattr(archive, "MOST_BYTES", 10_000)
    with pytest.warns(BesovWarning, match="checkpoint is not up to date") as caught:
        assert len(model().fit(*data, checkpoint=tmp_path / "run").draws_) == 20
    assert len(caught) == 1


def test_a_killed_extension_resumes_too(data, toy, tmp_path):
    short = model(draws=4).fit(*data)
    toy(before_step=at_step(WARM_UP + 7, kill))
    with pytest.raises(Killed):
        short.extend(6, checkpoint=tmp_path / "run")
    toy(before_step=at_step(WARM_UP + 6, kill))
    short.extend(6, checkpoint=tmp_path / "run")
    toy()
    assert_same(short, model().fit(*data), data[0])


def test_extension_continues_the_fit_that_was_made_whatever_the_settings_say_now(data):
    changed = model(draws=4).fit(*data).set_params(chains=5, noise="student", random_state=9)
    assert_same(changed.extend(2).extend(4), model().fit(*data), data[0])
