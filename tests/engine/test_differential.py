"""``CASES=5000 pytest tests/engine/test_differential.py`` searches for longer, from the seed ``FIRST_CASE``."""

import inspect
import os

import numpy as np
import pytest
import sklearn
from differential import compare, draw_case, plain_case
from sklearn.base import is_classifier
from sklearn.naive_bayes import GaussianNB
from sklearn.utils import all_estimators

pytestmark = pytest.mark.filterwarnings("ignore")
FIRST, COUNT, BLOCK = int(os.environ.get("FIRST_CASE", 0)), int(os.environ.get("CASES", 60)), 20
SMALL = {"n_estimators": 3, "max_iter": 20, "n_bins": 3, "random_state": 0, "max_subpopulation": 50, "n_components": 1}


@pytest.mark.long
@pytest.mark.parametrize("start", range(FIRST, FIRST + COUNT, BLOCK))
def test_random_set_ups_equal_grid_search(start, tmp_path):
    compared = 0
    for seed in range(start, start + BLOCK):
        print("seed", seed)
        compared += compare(draw_case(seed), tmp_path)
    assert compared >= 0.6 * BLOCK


def test_average_precision_of_single_precision_scores(tmp_path):
    case = plain_case(GaussianNB(), {"var_smoothing": [1e-9, 1]})
    assert compare(case._replace(X=np.float32(case.X), scoring="average_precision"), tmp_path)


def built(kind):
    parameters = inspect.signature(kind).parameters
    arguments = {name: value for name, value in SMALL.items() if name in parameters}
    if "estimator" in parameters or "estimators" in parameters:
        inner = dict(all_estimators())["GaussianNB" if "Regress" not in kind.__name__ else "Ridge"]()
        if "estimators" in parameters:
            return kind([("inner", inner)], **arguments)
        if (
            parameters["estimator"].default is inspect.Parameter.empty
            or "SelfTraining" in kind.__name__
            or "Chain" in kind.__name__
        ):
            return kind(estimator=inner, **arguments)
    return kind(**arguments)


# These take one feature, or whole numbers that every training set holds.
OTHER_INPUT = ("IsotonicRegression", "CategoricalNB", "RadiusNeighborsClassifier", "RadiusNeighborsRegressor")


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "kind"), all_estimators(["classifier", "regressor"]), ids=lambda v: v if isinstance(v, str) else ""
)
def test_every_estimator_of_scikit_learn(name, kind, tmp_path):
    if name.startswith("MultiTask") and sklearn.__version__ == "1.7.0":
        pytest.skip("its own GridSearchCV cannot run this")
    case = plain_case(built(kind))
    if name in OTHER_INPUT:
        case = case._replace(X=(case.X[:, :1] > 1).astype(int))
    if name == "OrthogonalMatchingPursuitCV":
        case.estimator.set_params(max_iter=2)
    if "Chain" in name and case.y.ndim == 1:
        case = case._replace(y=case.y[:, None].repeat(2, axis=1))
    if name.endswith("CV") and "cv" in case.estimator.get_params() and is_classifier(case.estimator):
        case.estimator.set_params(cv=2)
    assert compare(case, tmp_path)
