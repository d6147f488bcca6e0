import base64
import io
import subprocess
import sys
from html.parser import HTMLParser
from itertools import pairwise
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from report import conjugate

from besovnet import BesovRegressor, InputError, report
from besovnet.cli import main
from besovnet.report.network import main_paths, with_one_linear_unit

pytestmark = pytest.mark.filterwarnings("error")


class Page(HTMLParser):
    def __init__(self, model, path):
        super().__init__()
        self.tags, self.links, self.sections, self.text = set(), [], [], ""
        report.write_report(model, path)
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "srcset", "href")]
        self.sections += [value for key, value in attributes if key == "id"]

    def handle_data(self, data):
        self.text += data

    @property
    def plot_texts(self):
        images = [base64.b64decode(link.split(",")[1]) for link in self.links if "," in link]
        return [text for image in images for text in ElementTree.fromstring(image).itertext()]


def test_the_page_is_whole_and_self_contained(table_model, tmp_path):
    settings = matplotlib.rcParams.copy()
    page = Page(table_model, tmp_path / "page.html")
    assert page.sections == [
        *("effects", "shapes", "importance", "accuracy", "methods", "technical"),
    ]
    anchors = {link[1:] for link in page.links if not link.startswith("data:image/svg+xml;")}
    assert anchors == set(page.sections)
    assert all(verdict.text in page.text for verdict in table_model.diagnose().verdicts)
    assert "Left out as identifiers: 'id'" in page.text
    assert "when: day of the week" in page.text
    assert matplotlib.rcParams.copy() == settings


def test_users_text_stays_text(table, tmp_path):
    X, y = table
    names = {"size": r"$\oops{$", "kind": "<script>流量</script>", "when": 'a"b\x1b[2J&'}
    X = X.assign(kind=X["kind"].map({"a": "$^_$", "b": "<img>", "c": "{{ 7*7 }}"}))
    model = conjugate.fit(X.rename(columns=names), y.rename("</title><em>$_$"), draws=10)
    page = Page(model, tmp_path / "page.html")
    assert not {"script", "em"} & page.tags
    assert "<script>流量</script>" in page.text
    assert "\x1b" not in page.text + model.summary()
    assert {r"$\oops{$", "$^_$", "{{ 7*7 }}", "</title><em>$_$"} <= set(page.plot_texts)
    report.plot_effects(model, r"$\oops{$").savefig(io.BytesIO())


def test_the_plot_of_one_input_shows_the_models_own_numbers(step, step_model):
    (axes,) = report.plot_fit(step_model).axes
    fit, *jumps = axes.lines
    along = pd.DataFrame({"year": fit.get_xdata()})
    np.testing.assert_allclose(fit.get_ydata(), step_model.predict(along))
    places = [jump.get_xdata()[0] for jump in jumps]
    assert places == list(step_model.changes()["location"])
    assert places[-1] == 1950.5
    predictive, credible, points = axes.collections
    for band, kind in ((predictive, "predictive"), (credible, "credible")):
        heights, ends = (
            band.get_paths()[0].vertices[:, 1],
            step_model.predict_interval(along, kind=kind),
        )
        assert (heights.min(), heights.max()) == pytest.approx((ends.min(), ends.max()))
    np.testing.assert_array_equal(points.get_offsets(), np.column_stack(step))
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("year", "flow")


@pytest.mark.parametrize(
    ("name", "panels"),
    [
        ("fit", 1),
        ("calibration", 1),
        ("residuals", 2),
        ("importance", 1),
        ("effects", 4),
        ("chains", 4),
        ("network", 1),
    ],
)
def test_each_plot_shows_in_a_notebook(table_model, name, panels):
    figure = getattr(report, f"plot_{name}")(table_model)
    assert len(figure.axes) == panels
    assert figure._repr_png_().startswith(b"\x89PNG")


X = np.random.default_rng(0).uniform(size=(30, 2))
DAYS = pd.Series(pd.date_range("2020-01-01", periods=30)).where(X[:, 0] < 0.9)
AWKWARD = {
    "two rows, one draw": (X[:2], X[:2, 0], {"chains": 1, "draws": 1}, "too few"),
    "a constant target": (X, np.full(30, 7.0), {}, "same value in every row"),
    "a constant column": (np.ones((30, 1)), X[:, 0], {"noise": "student"}, "no better than"),
    "one category": (
        pd.DataFrame({"g": list("abc") * 10}),
        np.arange(30) % 3 + X[:, 0],
        {},
        "Effects",
    ),
    "dates with gaps": (DAYS.to_frame("d"), X[:, 1], {"noise": "varying"}, "no d are not drawn"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_fits_still_get_a_page(name, tmp_path):
    inputs, y, arguments, words = AWKWARD[name]
    page = Page(conjugate.fit(inputs, y, **{"draws": 12} | arguments), tmp_path / "page.html")
    assert words in page.text
    assert "nan" not in page.text.split()


def dense(width, depth, inputs):
    rng, sizes = np.random.default_rng(0), [inputs, *[width] * depth, 1]
    shapes = zip(sizes[1:], sizes[:-1], strict=True)
    return conjugate.network(
        *((rng.normal(0, (2 / below) ** 0.5, (n, below)), np.zeros(n)) for n, below in shapes)
    )


@pytest.mark.parametrize(("width", "depth"), [(200, 3), (30, 80)])
def test_a_large_network_is_cut_to_connected_paths(width, depth):
    inputs = np.random.default_rng(1).uniform(-1, 1, (50, 40))
    layers = main_paths(dense(width, depth, 40), inputs, [[i] for i in range(40)], [])
    assert len(layers) == depth + 1
    assert all(0 < len(edges.flow) <= 110 for edges in layers)
    for lower, upper in pairwise(layers):
        assert set(lower.child) == set(upper.parent)


def test_silent_units_are_not_drawn():
    network = conjugate.network(([[1, 0], [0, 1]], [1, -2]), ([[-1, 50]], [0]))
    first, last = main_paths(network, X, [[0], [1]], [])
    assert (list(first.parent), list(last.parent), list(last.sign)) == ([0], [0], [-1])
    assert main_paths(network, X - 3, [[0], [1]], []) == []


def test_the_linear_part_is_one_lane_of_the_same_function():
    inputs = 2 * X - 1
    network = conjugate.network(
        ([[1, 0], [0.5, -2], [-0.5, 2]], [0.2, 0, 0]),
        (np.eye(3), [-0.1, 0, 0]),
        ([[3, 1, -1]], [0]),
    )
    lane = with_one_linear_unit(network, inputs)
    assert [len(layer.biases) for layer in lane.layers] == [2, 2, 1]
    assert np.ptp(lane(inputs) - network(inputs)) < 1e-12
    first = main_paths(lane, inputs, [[0], [1]], [])[0]
    assert set(zip(first.child, first.parent, first.sign, strict=True)) == {
        (0, 0, 1),
        (1, 0, 1),
        (1, 1, -1),
    }


def test_only_fitted_models_are_plotted():
    with pytest.raises(InputError, match=r"besovnet\.load"):
        report.plot_fit("model.besov")
    with pytest.raises(ValueError, match="not fitted"):
        report.plot_fit(BesovRegressor())


@pytest.mark.slow
def test_the_command_writes_the_page_without_pyplot(step_model, tmp_path):
    step_model.save(tmp_path / "model")
    script = (
        "import atexit, sys; from besovnet.cli import main; "
        "atexit.register(lambda: print('pyplot:', 'matplotlib.pyplot' in sys.modules)); main()"
    )
    command = [sys.executable, "-c", script, "report", "model", "--out", "page.html"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout == f"{step_model.summary()}\npyplot: False\n"
    report.write_report(step_model, tmp_path / "again.html")
    assert (tmp_path / "page.html").read_bytes() == (tmp_path / "again.html").read_bytes()
    assert "<small>1950 to 1951</small>" in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("model", "out", "words"),
    [
        ("model", "model", "would overwrite an input"),
        ("model", "nowhere/page.html", "does not exist"),
        ("model", "-", "name of a file"),
        ("absent", "page.html", "absent"),
    ],
)
def test_the_command_refuses_bad_paths(
    step_model, tmp_path, monkeypatch, capsys, model, out, words
):
    monkeypatch.chdir(tmp_path)
    step_model.save("model")
    with pytest.raises(SystemExit) as stop:
        main(["report", model, "--out", out])
    assert stop.value.code == 1
    assert words in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
