"""A failed fit names its cause and its step, and every fit is counted."""

import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from support import FITS, Counting, evaluate

from sklearn_evalplus.exceptions import EvaluationError


def test_a_fit_that_fails_for_want_of_a_class(data):
    with pytest.raises(EvaluationError, match="Class 1 is missing from the training set"):
        evaluate(LogisticRegression(), data[0], (np.arange(60) < 5).astype(int), cv=KFold(3))


@pytest.mark.parametrize("share_work", [True, False])
@pytest.mark.parametrize("fails_for", [48, 12], ids=["in fit", "in transform"])
def test_the_step_that_failed(data, share_work, fails_for):
    steps = [("fine", FunctionTransformer()), ("faulty", FunctionTransformer(lambda X: X + 1 // (len(X) - fails_for)))]
    with pytest.raises(EvaluationError, match=r"step 'faulty' \(FunctionTransformer\): ZeroDivisionError"):
        evaluate(Pipeline([*steps, ("model", GaussianNB())]), *data, share_work=share_work)


@pytest.mark.parametrize("share_work", [True, False])
def test_fits_that_pooling_repeats_are_counted(data, share_work):
    scorer = sk.make_scorer(lambda y_true, y_pred: np.mean(y_true == y_pred) if len(y_true) > 30 else np.nan)
    FITS.clear()
    assert evaluate(Counting(), *data, {"shift": [0, 1]}, scoring=scorer, share_work=share_work).n_fits == len(FITS)
