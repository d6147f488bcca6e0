"""A message carries its parameters as data, and each front end spells them in its own way."""

import pickle

import numpy as np
import pytest

from besovnet import BesovRegressor, InputError, validation
from besovnet.cli.output import message_of
from besovnet.errors import BesovWarning, argument, marked


@pytest.mark.parametrize(
    ("message", "in_python", "as_typed"),
    [
        (marked('Use {engine="dense"}.'), 'Use engine="dense".', "Use --engine dense."),
        (marked("Give {event_value=}."), "Give event_value=.", "Give --event-value."),
        (marked("{sample_weight} is 0."), "sample_weight is 0.", "--weights is 0."),
        (marked("{credible=True}"), "credible=True", "--credible"),
        (argument("noise", 0.5), "noise=0.5", "--noise 0.5"),
        (argument("event_value", "no show"), 'event_value="no show"', "--event-value 'no show'"),
        (argument("event", in_python="BesovSurvival"), "BesovSurvival", "--event"),
    ],
)
@pytest.mark.parametrize("kind", [InputError, BesovWarning])
def test_both_spellings_survive_a_trip_to_another_process(kind, message, in_python, as_typed):
    problem = pickle.loads(pickle.dumps(kind("Oh. " + message + " Thanks.")))
    assert str(problem) == f"Oh. {in_python} Thanks."
    assert message_of(problem) == f"Oh. {as_typed} Thanks."


def test_a_users_own_text_is_never_rewritten():
    own = 'sample_weight {engine="dense"} family="beta" BesovRegressor'
    error = InputError(own + marked(" needs {trials=}."))
    assert message_of(error) == own + " needs --trials."
    assert error.parameters == ["trials"]


def test_a_refused_setting_is_named_by_its_error():
    with pytest.raises(InputError, match=r"^n_jobs must be") as caught:
        BesovRegressor(n_jobs=0).fit(np.eye(3), np.arange(3))
    assert caught.value.parameters == ["n_jobs"]
    assert message_of(caught.value).startswith("--jobs must be")


@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf, 10**400, -(10**400), True, "1", None])
def test_only_a_finite_number_above_zero_is_positive(value):
    with pytest.raises(InputError, match="s must be a positive, finite number"):
        validation.positive("s", value)
