import json
import math
from dataclasses import replace

import distributed
import numpy as np
import pytest
from scipy import stats

from besovnet import BesovRegressor, InputError
from besovnet.report import plot_contraction
from besovnet.studies import FUNCTIONS, KnownFunction, Study, contraction, simulate, study
from besovnet.studies.results import FitResult, log_log_slope
from besovnet.theory import design

SMALL = {"sizes": (32, 128), "replicates": 2, "model": BesovRegressor(chains=2, draws=10)}


def run(function="heavisine", **options):
    return study(function, **SMALL | {"n_jobs": 1} | options)


def timeless(outcome):
    return [replace(fit, seconds=0) for fit in outcome.fits]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "results.jsonl"
    return run(results=path), path


@pytest.fixture
def fitted_sizes(monkeypatch):
    """The n of each fit that is made from now on."""
    sizes, fit = [], BesovRegressor.fit

    def counted(self, X, y):
        sizes.append(len(y))
        return fit(self, X, y)

    monkeypatch.setattr(BesovRegressor, "fit", counted)
    return sizes


def test_the_posterior_contracts(whole):
    outcome, _ = whole
    table = outcome.table
    assert table["n"].tolist() == [32, 128]
    assert table["distance"][1] < table["distance"][0] < outcome.function.probe().std()
    assert (table["distance_of_mean"] < table["distance"]).all()
    assert table["epsilon_n"][1] == pytest.approx(design(128, 1, 1, 1).epsilon_n)
    assert len({fit.distances for fit in outcome.fits}) == 4


def test_measures_agree_with_the_obvious_computation(monkeypatch):
    monkeypatch.setattr("besovnet.posterior.subsets._BLOCK_VALUES", 16 * 20)
    data = simulate("cusp", 50, random_state=0)
    X, y, truth = data[["x"]].to_numpy(), data["y"].to_numpy(), data["f"].to_numpy()
    model = BesovRegressor(chains=2, draws=10, random_state=0)
    fit = contraction._measure(model, X, y, truth, 0)
    low, high = model.predict_interval(X, kind="credible").T
    distances = np.sqrt(((model.sample_function(X) - truth) ** 2).mean(axis=1))
    np.testing.assert_allclose(fit.distances, distances)
    assert fit.distance_of_mean == pytest.approx(np.sqrt(np.mean((model.predict(X) - truth) ** 2)))
    assert fit.coverage == np.mean((low <= truth) & (truth <= high))


def invented(exponent, function=FUNCTIONS["blocks"], M=1.0):
    """A study whose draws lie at 1 to 100 times n^exponent, give or take 1%."""
    fits = [
        FitResult(n, i, tuple(np.arange(1, 101) * n**exponent * off), 0.1, 0.9, None, True, 1.0)
        for n in (100, 1000, 10_000)
        for i, off in enumerate((0.99, 1.01))
    ]
    return Study(function, 0.1, M, tuple(fits))


def test_mass_outside_and_the_verdict():
    outcome = invented(-1 / 3, M=20.5 / math.log(100) ** 1.5)
    assert outcome.table["mass_outside"][0] == pytest.approx(0.8)
    assert outcome.table["M_95"][0] == pytest.approx(95.95 / math.log(100) ** 1.5)
    assert outcome.slope.estimate == pytest.approx(-1 / 3)
    assert [invented(e).reaches_rate for e in (-0.5, -1 / 3, -0.3)] == [True, True, False]
    unknown = json.loads(json.dumps(invented(-0.5, KnownFunction(np.sin)).to_dict()))
    assert unknown["reaches_rate"] is unknown["table"][0]["mass_outside"] is None


def test_irrelevant_inputs_slow_the_theorems_rate_and_not_the_anisotropic_one():
    alone = invented(-0.2)
    wide = replace(alone, irrelevant=9)
    turned = replace(wide, rotate=True)
    assert (wide.rate, wide.anisotropic_rate) == pytest.approx((-1 / 12, -1 / 3))
    assert turned.anisotropic_rate == turned.rate == wide.rate
    assert (alone.reaches_rate, wide.reaches_rate) == (False, True)
    assert (alone.class_is_admitted, wide.class_is_admitted) == (True, False)
    lines = plot_contraction({"one": alone, "ten": wide}).axes[0].get_lines()
    assert [line.get_label()[:16] for line in lines] == ["one: slope −0.20", "ten: slope −0.20"]


def test_the_slopes_interval_covers_when_the_spread_changes_with_n():
    rng, n = np.random.default_rng(0), np.repeat(256 * 2 ** np.arange(7), 5)
    spread, trials = 0.3 * np.sqrt(256 / n), 2000
    slopes = [log_log_slope(n, n**-0.4 * np.exp(rng.normal(0, spread))) for _ in range(trials)]
    covered = np.mean([slope.low <= -0.4 <= slope.high for slope in slopes])
    assert 0.93 <= covered <= 0.97
    distances = rng.random(len(n))
    expected = stats.linregress(np.log(n), np.log(distances)).slope
    assert log_log_slope(n, distances).estimate == pytest.approx(expected)


def test_too_few_fits_give_no_slope_or_no_interval():
    assert math.isnan(log_log_slope(np.array([9, 9]), np.array([1.0, 2.0])).estimate)
    slope = log_log_slope(np.array([10, 1000]), np.array([1.0, 0.1]))
    assert slope.estimate == pytest.approx(-0.5)
    assert math.isnan(slope.low)


@pytest.mark.slow
def test_an_interrupted_study_resumes_to_the_same_result(whole, tmp_path, fitted_sizes):
    def interrupt(done, total):
        if done == 2:
            raise KeyboardInterrupt

    path = tmp_path / "results.jsonl"
    with pytest.raises(KeyboardInterrupt):
        run(results=path, progress=interrupt)
    with open(path, "a") as file:
        file.write('{"n": 32, "repl')  # as a kill in the middle of a write leaves it
    assert timeless(run(results=path)) == timeless(whole[0])
    assert timeless(run(results=path, M=0.1)) == timeless(whole[0])
    assert fitted_sizes == [128, 128, 32, 32]


def test_a_study_can_be_extended_or_narrowed(whole, tmp_path, fitted_sizes):
    path = tmp_path / "results.jsonl"
    path.write_bytes(whole[1].read_bytes())
    outcome = run(results=path, sizes=[16, 32], replicates=1)
    assert fitted_sizes == [16]
    assert outcome.fits[1:] == whole[0].fits[:1]


def test_a_fit_cut_short_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(BesovRegressor, "fit", lambda self, X, y: setattr(self, "interrupted_", 1))
    with pytest.raises(KeyboardInterrupt):
        run(results=tmp_path / "results.jsonl")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"random_state": 1}, "seed was 0 and is now 1"),
        ({"irrelevant": 2}, "irrelevant was 0 and is now 2"),
        ({"noise_sd": 0.5}, "noise_sd was"),
        ({"known_noise": True}, "noise was '"),
        ({"model": BesovRegressor(chains=2, draws=11)}, "draws was 10 and is now 11"),
        ({"function": replace(FUNCTIONS["blocks"], name="heavisine")}, "function_digest"),
    ],
)
def test_results_from_other_settings_are_refused(whole, change, message):
    before = whole[1].read_bytes()
    with pytest.raises(InputError, match=message):
        run(results=whole[1], **change)
    assert whole[1].read_bytes() == before


def test_foreign_and_damaged_files_are_refused(whole, tmp_path):
    heading, first, *_ = whole[1].read_bytes().splitlines(keepends=True)
    path = tmp_path / "results.jsonl"
    for content, message in [
        (b"x,y\n1,2", "not a study's results file"),
        (b"\xff\xfe\x00", "not a study's results file"),
        (heading + b"{}\n" + first, "Line 2"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            run(results=path)
        assert path.read_bytes() == content


@pytest.mark.slow
def test_worker_processes_give_the_same_result(whole):
    own = KnownFunction(lambda X: FUNCTIONS["heavisine"](X))
    assert timeless(run(own, n_jobs=2)) == timeless(whole[0])


@pytest.mark.slow
def test_a_cluster_gives_the_same_result(whole, fitted_sizes, tmp_path):
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=tmp_path,
    ) as cluster:
        outcome = run(scheduler=cluster.scheduler_address)
    assert timeless(outcome) == timeless(whole[0])
    assert fitted_sizes == []  # nothing was fitted in this process


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": []}, "1 to 100,000 fits"),
        ({"sizes": 100}, "sequence"),
        ({"sizes": [1]}, "at least 2"),
        ({"replicates": 0}, "replicates"),
        ({"M": -1}, "M must be"),
        ({"noise_sd": 0}, "needs noise"),
        ({"model": "dense"}, "BesovRegressor"),
        ({"model": BesovRegressor(noise="student"), "known_noise": True}, "cannot be combined"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        run(**options)
