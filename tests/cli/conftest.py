import pytest

from besovnet.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command in a scratch folder, check its exit code, and return what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert stop.value.code == code, printed.err
        assert "unexpectedly" not in printed.err
        return printed

    return run
