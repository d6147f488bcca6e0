"""What is on the disk after Ctrl-C, and whether the messages tell the truth about it."""

import signal
from pathlib import Path

import pytest

import besovnet
from besovnet.cli import main
from besovnet.engines.sparse import run
from besovnet.storage import archive

NILE = str(Path(__file__).parents[2] / "examples" / "nile.csv")
FIT = ["fit", NILE, "--target", "flow", "--chains", "2", "--draws", "10", "--jobs", "1"]


@pytest.fixture(autouse=True)
def _interactive(monkeypatch, tmp_path):
    """Rounds of one sweep, and Python's own Ctrl-C handler, which a background job lacks."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run, "_BATCH_SECONDS", 0)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def exit_code(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    return stop.value.code


def press_at(monkeypatch, owner, name, when=lambda *arguments: True):
    original = getattr(owner, name)

    def pressing(*arguments, **options):
        if when(*arguments):
            signal.raise_signal(signal.SIGINT)
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, pressing)


def press_while_sampling(monkeypatch):
    press_at(monkeypatch, run.SparseRun, "advance", lambda chains: chains.draws() is not None)


def test_a_partial_model_replaces_no_file(monkeypatch, capsys):
    assert exit_code(*FIT, "--out", "m.bn") == 0
    finished = Path("m.bn").read_bytes()
    press_while_sampling(monkeypatch)
    for partial in ("m.partial.bn", "m.partial-2.bn"):
        assert exit_code(*FIT, "--out", "m.bn") == 130
        messages = capsys.readouterr().err
        assert f"Saved the model to {partial}. m.bn is unchanged." in messages
        assert f"besovnet extend {partial} " in messages
        assert besovnet.load(partial).interrupted_
    assert Path("m.bn").read_bytes() == finished


def test_more_presses_while_saving_lose_neither_model_nor_checkpoint(monkeypatch, capsys):
    press_while_sampling(monkeypatch)
    press_at(monkeypatch, archive, "write")
    assert exit_code(*FIT, "--out", "m.bn", "--checkpoint", "run") == 130
    assert f"holds the {len(besovnet.load('m.bn').draws_)} draws" in capsys.readouterr().err
    assert Path("run").exists()


def test_a_press_while_a_finished_fit_is_saved_stops_after_it(monkeypatch, capsys):
    Path("m.bn").write_text("an older model")
    press_at(monkeypatch, archive, "write")
    assert exit_code(*FIT, "--out", "m.bn") == 130
    assert "The model is complete." in capsys.readouterr().err
    assert not besovnet.load("m.bn").interrupted_
