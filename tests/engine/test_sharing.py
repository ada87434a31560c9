import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder
from sklearn.svm import SVC
from support import FITS, TRANSFORMER_FITS, Counting, CountingTransformer, assert_equals_grid_search, evaluate

from sklearn_evalplus import HoldoutSplit, NestedCrossValidator, NestedKFold, compare_estimators
from sklearn_evalplus._data.arrays import RowSet
from sklearn_evalplus._engine.candidates import CandidateBuilder
from sklearn_evalplus._engine.parallel import spread
from sklearn_evalplus._engine.plan import Fit

GRID = {"shift": [-1, 0, 1]}


@pytest.fixture(autouse=True)
def _reset_counts():
    FITS.clear()
    TRANSFORMER_FITS.clear()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"cv": 5}, 3 * 5 * 6 // 2 + 1),
        ({"cv": 3}, 3 * 3 * 4 // 2 + 1),
        ({"cv": 5, "return_estimator": True, "return_train_score": True}, 3 * 5 * 6 // 2 + 1),
        ({"cv": 5, "share_work": False}, 3 * 5 * 5 + 5 + 1),
        ({"cv": 5, "refit": False}, 3 * 10 + 5),
        ({"cv": HoldoutSplit()}, 3 + 1 + 1),
        ({"cv": HoldoutSplit(), "inner_cv": 5}, 3 * 5 + 1 + 1),
        ({"cv": NestedKFold(4, inner="single"), "merge_validation": False, "refit": False}, 3 * 4),
    ],
)
def test_the_number_of_fits(data, options, expected):
    assert NestedCrossValidator(Counting(), GRID, **options).fit(*data).evaluation_.n_fits == len(FITS) == expected


def test_sharing_needs_no_splitter_of_ours(data):
    evaluate(Counting(), data[0][:8], data[1][:8], GRID, cv=LeaveOneOut())
    assert len(FITS) == 3 * (8 * 7 // 2) + 8


def test_a_prefix_is_fitted_once_for_each_training_set_across_estimators(data):
    def pipeline(final):
        return make_pipeline(FunctionTransformer(shared_lambda), CountingTransformer(), final)

    shared_lambda = lambda X: X  # noqa: E731
    estimators = {
        "a": (pipeline(Counting()), {"counting__shift": [0, 1]}),
        "b": (pipeline(SVC()), {"svc__C": [1, 2]}),
        "c": pipeline(SVC()),
    }
    comparison = compare_estimators(estimators, *data, cv=4, refit=True)
    assert len(TRANSFORMER_FITS) == 6 + 4 + 1
    assert comparison.estimators["a"][1] is not comparison.estimators["b"][1]


def test_steps_that_differ_in_anything_are_not_shared(data):
    def shifted(by):
        return make_pipeline(FunctionTransformer(lambda X: X * [1, 1, by]), Counting())

    evaluations = compare_estimators({"a": shifted(1), "b": shifted(99)}, *data, cv=3).evaluations
    assert evaluations["b"].score() == evaluate(shifted(99), *data, cv=3).score() != evaluations["a"].score()
    plain, framed = StandardScaler(), StandardScaler().set_output(transform="pandas")
    candidates = [CandidateBuilder(True).build(make_pipeline(step, SVC()), [{}], {})[0] for step in (plain, framed)]
    assert candidates[0].key != candidates[1].key


@pytest.mark.filterwarnings("ignore")
def test_the_next_step_trains_on_fit_transform(data):
    X = np.random.default_rng(0).integers(20, size=(60, 2))
    pipeline = make_pipeline(TargetEncoder(cv=2, random_state=0), SVC())
    assert_equals_grid_search(pipeline, {"svc__C": [0.1, 10]}, X, data[1], NestedKFold(3), "roc_auc")


@pytest.mark.parametrize("rows", [[0], [3, 900], list(range(5, 90)), [2, 1], [1, 1, 2]])
def test_row_sets_keep_order_and_copies(rows):
    assert RowSet.of(np.array(rows)).array().tolist() == rows


def test_one_training_set_is_spread_over_the_workers():
    settings = [{"svc__C": C} for C in range(1, 7)]
    candidates = CandidateBuilder(True).build(make_pipeline(StandardScaler(), SVC()), settings, {})
    fits = [Fit(candidate, RowSet.of(np.arange(9))) for candidate in candidates]
    assert [len(piece) for piece in spread([fits], 2)] == [3, 3]
    assert spread([fits, fits], 2) == [fits, fits]
