"""Permutations that share work give the null scores of runs of their own."""

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneGroupOut, LeaveOneOut, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from support import TRANSFORMER_FITS, CountingTransformer, Logged, fits_logged

from sklearn_evalplus import HoldoutSplit, NestedKFold, permutation_test
from sklearn_evalplus._analyses import permutation

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
rng = np.random.default_rng(0)
X = rng.normal(size=(48, 100))
VALUES = X[:, :5].sum(axis=1) + rng.normal(size=48)
CLASSES, THREE, SUBJECTS = 1 * (np.median(VALUES) < VALUES), np.arange(48) % 3, np.arange(48) // 4


def scaled(*steps, **grid):
    model = make_pipeline(StandardScaler(), *steps)
    return model, {f"{model.steps[-1][0]}__{name}": values for name, values in grid.items()}


RIDGE, CLASSIFIER = scaled(Ridge(), alpha=[1, 100, 1e4]), scaled(RidgeClassifier(), alpha=[1, 100, 1e4])
CASES = {
    "ridge": (RIDGE, VALUES, {}),
    "ridge, weighted": ((Ridge(), {"alpha": [1, 100]}), VALUES, {"sample_weight": 1.0 + np.arange(48) % 3}),
    "ridge, by subject": (RIDGE, VALUES, {"groups": SUBJECTS, "scoring": "neg_mean_absolute_error"}),
    "two outputs": (RIDGE, np.column_stack([VALUES, X[:, 9]]), {}),
    "pls": ((PLSRegression(), {"n_components": [1, 3]}), VALUES, {}),
    "classes": (CLASSIFIER, np.array(["b", "a"])[CLASSES], {"scoring": "roc_auc"}),
    "three classes": (CLASSIFIER, THREE, {"scoring": "f1_macro"}),
    "pooled": (CLASSIFIER, CLASSES, {"scoring": "uar", "groups": np.arange(48) // 8, "cv": LeaveOneGroupOut()}),
    "labels by subject": (
        CLASSIFIER,
        np.arange(48) // 2 % 2,
        {"groups": np.arange(48) // 2, "shuffle": "within_folds"},
    ),
    "holdout": (CLASSIFIER, CLASSES, {"cv": HoldoutSplit(0.3, 0.3), "shuffle": "within_folds"}),
    "lda": (
        scaled(LinearDiscriminantAnalysis(solver="lsqr"), shrinkage=[0.2, 0.8]),
        CLASSES,
        {"scoring": "neg_log_loss"},
    ),
    "svc": (scaled(SVC(), C=[0.1, 10]), CLASSES, {"scoring": "roc_auc"}),
    "linear svc": (scaled(SVC(kernel="linear"))[0], CLASSES, {}),
    "neighbours": (scaled(KNeighborsClassifier(), n_neighbors=[3, 7]), CLASSES, {}),
    "selection": (scaled(SelectKBest(k=5), LogisticRegression())[0], CLASSES, {"scoring": "roc_auc"}),
}


def null_scores(estimator, y, **options):
    return permutation_test(estimator, X, y, **{"n_permutations": 6, "cv": 3} | options).null_scores


@pytest.mark.parametrize("name", CASES)
def test_sharing_changes_no_null_score(name, monkeypatch):
    (estimator, y, options), shared, in_batches = CASES[name], [], permutation._in_batches
    monkeypatch.setattr(permutation, "_in_batches", lambda *given: shared.extend(in_batches(*given)) or shared)
    together = null_scores(estimator, y, **options)
    assert shared
    monkeypatch.setattr(permutation, "_in_batches", lambda *given: ())
    np.testing.assert_allclose(together, null_scores(estimator, y, **options), rtol=1e-9, atol=1e-12)


def test_a_null_score_is_that_of_a_plain_search_on_the_shuffled_target():
    order, cv = np.argsort(np.random.default_rng([0, 2]).random(48)), KFold(3)
    search, options = GridSearchCV(*RIDGE, cv=cv), {"cv": cv, "scoring": "neg_mean_squared_error"}
    search.set_params(scoring=options["scoring"])
    expected = cross_val_score(search, X, VALUES[order], **options).mean()
    assert null_scores(search, VALUES, **options)[2] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("step", [CountingTransformer(), make_union(StandardScaler(), CountingTransformer())])
def test_a_step_that_may_read_the_target_is_fitted_for_each(step):
    TRANSFORMER_FITS.clear()
    null_scores(make_pipeline(StandardScaler(), step, Ridge()), VALUES)
    assert len(TRANSFORMER_FITS) >= 3 * 7


def test_batches_and_workers_change_nothing():
    many = null_scores(RIDGE, VALUES, n_permutations=300)
    np.testing.assert_allclose(null_scores(RIDGE, VALUES, n_jobs=2), many[:6], rtol=1e-9)


def test_a_checkpoint_holds_the_batches(tmp_path, monkeypatch):
    monkeypatch.setenv("FIT_LOG", str(tmp_path))
    model = make_pipeline(StandardScaler(), Logged())
    first, n_fits = null_scores(model, CLASSES, checkpoint=tmp_path / "run"), fits_logged(tmp_path)
    np.testing.assert_array_equal(null_scores(model, CLASSES, checkpoint=tmp_path / "run"), first)
    assert fits_logged(tmp_path) == n_fits > 0


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "within_folds"),
        ({"shuffle": "free"}, "free"),
        ({"cv": NestedKFold(4, n_repeats=5)}, "free"),
        ({"cv": list(StratifiedKFold(3).split(X, CLASSES))}, "within_folds"),
    ],
)
def test_the_result_names_its_shuffle(options, expected):
    assert permutation_test(RidgeClassifier(), X, CLASSES, n_permutations=2, **options).shuffle == expected


def test_folds_that_hamper_a_shuffle_point_to_a_free_one():
    with pytest.raises(ValueError, match='shuffle="free"'):
        null_scores(RidgeClassifier(), CLASSES, cv=LeaveOneOut(), shuffle="within_folds")
    weak = permutation_test(
        RidgeClassifier(), X, CLASSES, n_permutations=1, cv=NestedKFold(3, n_repeats=3), shuffle="within_folds"
    )
    assert 'shuffle="free"' in weak.notes[0].message
