"""Copies of a row stay on one side of every split, and coarse features are no copies."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from support import FITS, Counting, evaluate

import sklearn_evalplus as ev

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(200, 3)), (np.arange(200) < 12).astype(int)
ROWS = RNG.permutation(np.r_[np.arange(200), np.arange(12), np.arange(12)])  # only the rare class is upsampled
NEAREST = KNeighborsClassifier(1)
CONTAINERS = [np.array, pd.DataFrame, pl.DataFrame, sparse.csr_array, np.ndarray.tolist, lambda X: list(map(str, X))]


@pytest.mark.parametrize("container", CONTAINERS)
def test_they_are_found_in_any_container(container, tmp_path):
    evaluation = evaluate(DummyClassifier(), container(X[ROWS]), Y[ROWS])
    assert not any(set(ROWS[train]) & set(ROWS[test]) for train, test in evaluation.splits)
    evaluation.save(tmp_path / "saved")
    assert "copies kept together: 224 rows, 200 distinct rows" in str(ev.load_result(tmp_path / "saved"))
    assert "copies" not in str(evaluate(DummyClassifier(), container(X), Y))


@pytest.mark.parametrize("cv", [None, 4, ev.HoldoutSplit(), ev.BootstrapSplit(5)])
def test_they_count_as_groups_do(cv):
    found, right = (evaluate(NEAREST, X[ROWS], Y[ROWS], cv=cv, scoring="uar", groups=one) for one in (None, ROWS))
    assert found.interval() == right.interval()
    assert found.score() < 0.7


def test_our_splitters_keep_them_together_by_themselves():
    assert cross_val_score(NEAREST, X[ROWS], Y[ROWS], cv=ev.NestedKFold(), scoring="recall").mean() < 0.4
    train, validation, test = ev.train_validation_test_split(X[ROWS], ROWS, stratify=Y[ROWS])[3:]
    assert not set(train) & {*validation, *test}


@pytest.mark.parametrize(
    "options", [{"cv": KFold(3)}, {"cv": ev.HoldoutSplit(shuffle=False)}, {"inner_cv": StratifiedKFold(3)}]
)
def test_a_splitter_that_parts_them_is_refused_unless_groups_settle_it(options):
    FITS.clear()
    with pytest.raises(ValueError, match=r"copies of .* groups=np.arange"):
        evaluate(Counting(), X[ROWS], Y[ROWS], {"shift": [0, 1]}, **options)
    assert not FITS
    assert (
        evaluate(NEAREST, X[ROWS], Y[ROWS], {"p": [1, 2]}, groups=np.arange(224), scoring="uar", **options).score()
        > 0.8
    )


def test_a_training_part_that_was_upsampled_alone_is_sound():
    is_test = ROWS % 3 == 0
    split = np.flatnonzero(~is_test), np.unique(ROWS, return_index=True)[1][::3]
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 9]}, scoring="recall")
    evaluation = evaluate(search, X[ROWS], Y[ROWS], cv=[split])
    assert evaluation.inner_results["mean_score"].max() < 0.5


def test_a_stray_duplicate_or_one_common_row_changes_nothing():
    features, labels = load_iris(return_X_y=True)
    blank = np.where((np.arange(200) > 120)[:, None], 0, X)
    for data in ((features, labels), (blank, Y), (X.round(), Y)):
        cv = StratifiedKFold(3, shuffle=True, random_state=0)
        assert evaluate(NEAREST, *data, cv=cv).score() == cross_val_score(NEAREST, *data, cv=cv).mean()


def test_they_are_found_with_a_continuous_target():
    values, rows = np.random.default_rng(1).normal(size=200), np.tile(np.arange(200), 2)
    found, right = (evaluate(KNeighborsRegressor(1), X[rows], values[rows], groups=one) for one in (None, rows))
    assert found.score() == right.score() < 0


def test_some_rows_with_equal_features_and_other_labels_do_not_hide_them():
    features, labels = np.where((np.arange(200) % 8 == 0)[:, None], 0, X), np.arange(200) % 5 == 0
    rows = np.r_[np.arange(200), np.repeat(np.flatnonzero(labels), 3)]
    assert evaluate(NEAREST, features[rows], labels[rows], scoring="uar").score() < 0.65


def test_rounded_features_that_go_together_are_no_copies():
    features, labels = load_iris(return_X_y=True)
    expected = cross_val_score(NEAREST, features[:, 2:], labels).mean()
    assert evaluate(NEAREST, features[:, 2:], labels, cv=StratifiedKFold(5)).score() == expected


@pytest.mark.parametrize("others", [(), (Y[ROWS],)])
def test_a_split_of_arrays_keeps_them_together_without_stratifying(others):
    rows = np.r_[ROWS, np.arange(40)]
    train, _, test = ev.train_validation_test_split(X[rows], *(Y[rows] for _ in others))[:3]
    assert not set(train[:, 0]) & set(test[:, 0])
