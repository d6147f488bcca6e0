"""Real processes: a fit that is interrupted, one that is killed, and one on a Dask cluster."""

import os
import signal
import socket
import subprocess
import sys

import distributed
import joblib
import numpy as np
import pytest

import besovnet
from besovnet import BesovClassifier, BesovRegressor, InputError, cluster
from besovnet.cluster import scheduler
from besovnet.engines import driver

SETTINGS = {"chains": 4, "draws": 5, "random_state": 5, "noise": "varying"}
SMALL = {"chains": 2, "draws": 2, "random_state": 5}

# After a round that kept its first draws the fit dawdles, so that a signal finds it unfinished.
CHILD = f"""
import signal, sys, time
import numpy as np
from besovnet import BesovRegressor
from besovnet.engines import driver
from besovnet.engines.sparse import run

def advance(self, advance=run.SparseRun.advance):
    if self.draws() is not None:
        print("sampling", flush=True)
        for _ in range(60_000):  # as joblib waits for its workers
            time.sleep(0.01)
    advance(self)

signal.signal(signal.SIGINT, signal.default_int_handler)
run.SparseRun.advance, run._BATCH_SECONDS = advance, 0
driver.CHECKPOINT_SECONDS = driver._WORK_PER_WRITE = 0
X, y = np.load("X.npy"), np.load("y.npy")
BesovRegressor(**{SETTINGS}).fit(X, y, checkpoint="run").save("model")
"""


@pytest.fixture(scope="module")
def expected(data):
    return BesovRegressor(**SETTINGS).fit(*data).sample_function(data[0])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_a_signalled_process_loses_nothing(data, expected, tmp_path, name):
    np.save(tmp_path / "X.npy", data[0]), np.save(tmp_path / "y.npy", data[1])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CHILD], cwd=tmp_path, **pipes) as child:
        try:
            assert child.stdout.readline() == "sampling\n", child.stderr.read()
            child.send_signal(getattr(signal, name))
            errors = child.communicate(timeout=300)[1]
        finally:
            child.kill()
    if name == "SIGINT":
        assert "Stopped early" in errors
        stopped = besovnet.load(tmp_path / "model")
        assert stopped.interrupted_
        stopped.extend(SETTINGS["draws"] - len(stopped.draws_) // SETTINGS["chains"])
        np.testing.assert_array_equal(stopped.sample_function(data[0]), expected)
    assert (tmp_path / "run").exists()
    resumed = BesovRegressor(**SETTINGS).fit(*data, checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(resumed.sample_function(data[0]), expected)


@pytest.fixture(scope="module")
def client(expected, tmp_path_factory):
    """Two worker processes on loopback. `expected` has compiled the sampler for them."""
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as machines,
        distributed.Client(machines, set_as_default=False) as client,
    ):
        yield client


def jobs_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize("way", ["scheduler", "joblib"])
def test_a_cluster_gives_the_same_draws(data, expected, client, way):
    before = jobs_done(client)
    address = client.scheduler.address
    with (
        scheduler(address) if way == "scheduler" else joblib.parallel_config("dask", client=client)
    ):
        draws = BesovRegressor(**SETTINGS).fit(*data).sample_function(data[0])
    np.testing.assert_array_equal(draws, expected)
    assert jobs_done(client) >= before + SETTINGS["chains"]


@pytest.mark.slow
def test_a_cluster_gives_the_same_draws_for_a_stack_counts_and_classes(data, client):
    X, y = data
    counts = np.round(y**2)
    fits = [
        lambda: BesovRegressor(**SMALL).fit(X, y, sample_weight=1 + counts),
        lambda: BesovRegressor(family="negbin", **SMALL).fit(X, counts, exposure=1 + X[:, 2]),
        lambda: BesovClassifier(**SMALL).fit(X, np.minimum(counts, 2)),
    ]
    for fit in fits:
        here, before = fit().draws_.arrays("draws"), jobs_done(client)
        with scheduler(client.scheduler.address):
            np.testing.assert_equal(fit().draws_.arrays("draws"), here)
        assert jobs_done(client) > before


def test_a_jobs_error_comes_back_as_itself(client):
    with scheduler(client.scheduler.address), pytest.raises(ZeroDivisionError):
        joblib.Parallel()(joblib.delayed(divmod)(1, below) for below in (1, 0))


def test_a_worker_with_another_release_is_refused(client, monkeypatch):
    monkeypatch.setattr(besovnet, "__version__", "99", raising=False)
    with pytest.raises(InputError, match="has besovnet 99"), scheduler(client.scheduler.address):
        pass


def test_a_worker_without_besovnet_is_refused(client, monkeypatch):
    version = cluster.version
    monkeypatch.setattr(cluster, "version", lambda name: version(f"not-{name}"))
    with pytest.raises(InputError, match="has no besovnet"), scheduler(client.scheduler.address):
        pass


@pytest.mark.slow
def test_a_worker_lost_in_the_middle_of_a_job_changes_nothing(
    data, expected, client, monkeypatch, tmp_path
):
    from besovnet.engines.sparse.members import networks

    run_sweeps, workers = networks.run_networks, set(client.run(os.getpid).values())

    def dying_once(*arguments):
        result = run_sweeps(*arguments)
        has_draws = bool(result[1])
        if has_draws and os.getpid() == min(workers):
            (tmp_path / "died").touch()
            os._exit(1)
        return result

    monkeypatch.setattr(networks, "run_networks", dying_once)
    with scheduler(client.scheduler.address):
        model = BesovRegressor(**SETTINGS).fit(*data)
    assert (tmp_path / "died").exists()
    np.testing.assert_array_equal(model.sample_function(data[0]), expected)


@pytest.fixture
def machines(monkeypatch, tmp_path):
    """A cluster of one worker, in this process, that is missed at once when it goes."""
    monkeypatch.setattr(cluster, "_POLL_SECONDS", 0.02)
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=tmp_path,
    ) as machines:
        yield machines


def lose_the_workers_in_warm_up(machines, monkeypatch):
    from besovnet.engines.sparse.run import SparseRun

    rounds = []

    def advance(run, advance=SparseRun.advance):
        rounds.append(run.progress.fraction)
        if len(rounds) == 3:
            machines.scale(0)
            machines.sync(machines._correct_state)
        advance(run)

    monkeypatch.setattr(SparseRun, "advance", advance)
    return rounds


@pytest.mark.slow
def test_a_fit_that_loses_every_worker_says_so_and_stops_with_its_checkpoint(
    data, expected, machines, monkeypatch, tmp_path, capsys
):
    monkeypatch.setattr(cluster, "_WORKER_SECONDS", 1)
    monkeypatch.setattr(driver, "CHECKPOINT_SECONDS", 1e9)
    rounds = lose_the_workers_in_warm_up(machines, monkeypatch)
    with pytest.raises(InputError, match="no workers"), scheduler(machines.scheduler_address):
        BesovRegressor(**SETTINGS).fit(*data, checkpoint=tmp_path / "run")
    assert capsys.readouterr().err.count("has no workers. Waiting up to 1 s") == 1
    resumed = BesovRegressor(**SETTINGS).fit(*data, checkpoint=tmp_path / "run")
    assert rounds[3] == rounds[2] > 0
    np.testing.assert_array_equal(resumed.sample_function(data[0]), expected)


def test_a_worker_that_comes_in_time_carries_the_fit_on(data, expected, machines, monkeypatch):
    lose_the_workers_in_warm_up(machines, monkeypatch)
    monkeypatch.setattr(cluster, "_announce_wait", lambda address: machines.scale(1))
    with scheduler(machines.scheduler_address):
        model = BesovRegressor(**SETTINGS).fit(*data)
    np.testing.assert_array_equal(model.sample_function(data[0]), expected)


def test_without_an_address_the_block_runs_here():
    with scheduler(None):
        assert joblib.Parallel(1)([joblib.delayed(os.getpid)()]) == [os.getpid()]


def test_a_scheduler_that_does_not_answer_is_named():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, but not listening
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with (
            pytest.raises(InputError, match=f"answered at {address}"),
            scheduler(address, timeout=1),
        ):
            pass


@pytest.mark.parametrize("address", ["", 8786, "pigeon://127.0.0.1:0", "tcp://127.0.0.1:port"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(InputError, match="looks like tcp://"), scheduler(address):
        pass


def test_without_dask_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match="pip install"), scheduler("tcp://127.0.0.1:0"):
        pass
