"""Nothing about the test rows may reach the tuning."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.naive_bayes import GaussianNB
from support import FITS, Spy

from sklearn_evalplus import NestedCrossValidator

GRID = {"var_smoothing": [1e-9, 1.0]}


@pytest.mark.filterwarnings("ignore")
def test_a_class_that_only_the_test_rows_have_does_not_change_how_candidates_are_scored(data):
    X, y = data[0], np.where(np.arange(60) < 57, data[1], 2)
    train, test = np.arange(45), np.arange(45, 60)
    model = NestedCrossValidator(GaussianNB(), GRID, scoring="f1_macro", cv=[(train, test)], inner_cv=KFold(3))
    search = GridSearchCV(GaussianNB(), GRID, scoring="f1_macro", cv=KFold(3)).fit(X[train], y[train])
    ours = model.fit(X, y).evaluation_.inner_results["mean_score"]
    np.testing.assert_allclose(ours, search.cv_results_["mean_test_score"])


def test_inner_pairs_that_hold_test_rows_are_refused(data):
    class Leaky(KFold):
        def split_nested(self, X, y=None, groups=None):
            for train, test in self.split(X):
                yield SimpleNamespace(train=train, test=test, inner=[(train, test)])

    with pytest.raises(ValueError, match="hold outer test rows"):
        NestedCrossValidator(GaussianNB(), GRID, cv=Leaky(3)).fit(*data)


@pytest.mark.parametrize("splitters", [{"cv": KFold(3)}, {"cv": GroupKFold(3), "inner_cv": KFold(3)}])
def test_a_group_on_both_sides_of_a_split_is_refused(data, splitters):
    with pytest.raises(ValueError, match="on both sides of a split"):
        NestedCrossValidator(GaussianNB(), GRID, **splitters).fit(*data, groups=np.arange(60) % 12)


def test_copies_of_a_training_row_all_go_to_one_side_of_an_inner_split(data):
    FITS.clear()
    cv = [(np.tile(np.arange(30), 2), np.arange(30, 60))]
    model = NestedCrossValidator(Spy(), {"shift": [0, 1]}, cv=cv, inner_cv=KFold(3), refit=False, error_score="raise")
    model.fit(np.column_stack([np.arange(60), data[0]]), data[1])
    assert set(FITS) == {40, 60}
