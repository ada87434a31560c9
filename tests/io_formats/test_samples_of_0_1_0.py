"""Objects that release 0.1.0 pickled, under the oldest supported libraries, with the values that they gave then."""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.naive_bayes import GaussianNB

from sklearn_evalplus import (
    HoldoutSplit,
    NestedCrossValidator,
    NestedKFold,
    compare_estimators,
    compare_evaluations,
    load_result,
)

SAMPLES = Path(__file__).parents[1] / "samples"
EXPECTED = json.loads((SAMPLES / "objects-0.1.0.json").read_text())


@pytest.fixture(params=["as stored", "pickled again"])
def old(request):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InconsistentVersionWarning)
        warnings.filterwarnings("ignore", "numpy.core")
        objects = pickle.loads((SAMPLES / "objects-0.1.0.pickle").read_bytes())
    return objects if request.param == "as stored" else pickle.loads(pickle.dumps(objects))


def evaluation_in(result):
    if hasattr(result, "evaluations"):
        return next(iter(result.evaluations.values()))
    return getattr(result, "evaluation_", result)


@pytest.mark.parametrize("name", EXPECTED["evaluations"])
def test_evaluations_keep_their_numbers_and_can_be_used(old, name, tmp_path):
    evaluation, expected = evaluation_in(old[name]), EXPECTED["evaluations"][name]
    np.testing.assert_equal({metric: s.tolist() for metric, s in evaluation.scores.items()}, expected["scores"])
    assert (evaluation.score(), evaluation.n_fits) == (expected["score"], expected["n_fits"])
    assert evaluation.best_params == expected["best_params"]
    method, *bounds = expected["interval"]
    interval = evaluation.interval(method=method)
    assert [interval.low, interval.high] == pytest.approx(bounds)
    assert "0.1.0" in evaluation.methods_text()
    assert len(evaluation.to_frame()) == len(evaluation.splits)
    evaluation.save(tmp_path / "result.zip")
    assert str(load_result(tmp_path / "result.zip")) == str(evaluation)


@pytest.mark.parametrize("name", EXPECTED["pairs"])
def test_comparisons_show_the_pairs_that_they_stored(old, name):
    for pair, (method, *numbers) in zip(old[name].pairs, EXPECTED["pairs"][name], strict=True):
        assert pair.method == method
        assert [pair.difference, pair.pvalue, pair.adjusted_pvalue] == pytest.approx(numbers)
        assert old[name].pair(pair.b, pair.a).difference == pytest.approx(-pair.difference)
        assert pair.a in str(old[name])


def test_old_results_can_be_tested_and_scored_anew(old):
    again = compare_evaluations(old["comparison"].evaluations, test="guarded_t", correction="holm")
    assert [pair.adjusted_pvalue for pair in again.pairs] == pytest.approx(
        [p[3] for p in EXPECTED["pairs"]["comparison"]]
    )
    evaluation = old["model"].evaluation_
    assert evaluation.rescore("uar").score() == pytest.approx(evaluation.score("uar"))
    assert evaluation.confusion_matrix().counts.tolist() == old["confusion"].counts.tolist()


def test_models_predict_and_can_be_fitted_again(old, data):
    for name, probabilities in EXPECTED["probabilities"].items():
        np.testing.assert_allclose(old[name].predict_proba(data[0][:3]), probabilities)
    assert old["model"].score(*data) > 0.7
    assert old["comparison"].estimators["nb"].score(*data) == GaussianNB().fit(*data).score(*data)
    regressor, X, y = old["regressor"], data[0][:, 1:], data[0][:, 0]
    assert repr(regressor).startswith("NestedCrossValidator(")
    assert clone(regressor).fit(X, y).evaluation_.score() == pytest.approx(regressor.evaluation_.score())


def test_scorers_splitters_and_small_results(old, data):
    model = GaussianNB().fit(*data)
    assert [scorer(model, *data) for scorer in old["scorers"]] == pytest.approx(EXPECTED["scorers"])
    assert [next(cv.split(*data))[1].tolist() for cv in old["splitters"]] == EXPECTED["first_test_rows"]
    assert len(old["nested_split"].inner) == 2
    for name, printed in EXPECTED["printed"].items():
        assert str(old[name]).split() == printed.replace("signed-rank", "").split()
    assert list(map(repr, old["statistics"])) == EXPECTED["statistics"]


def test_new_pickles_name_no_private_module_and_hold_no_cache(data):
    model = NestedCrossValidator(GaussianNB(), {"var_smoothing": [1e-9, 1]}, scoring="uar", cv=NestedKFold(3)).fit(
        *data
    )
    comparison = compare_estimators([GaussianNB(), GaussianNB(var_smoothing=9)], *data, cv=HoldoutSplit(), scoring="f1")
    fresh = pickle.dumps([model, comparison])
    assert b"sklearn_evalplus._" not in fresh
    assert b"metrics._classification" not in fresh.replace(b"sklearn.metrics._classification", b"")
    printed = str(model.evaluation_), str(comparison)
    assert len(pickle.dumps([model, comparison])) == len(fresh)
    model, comparison = pickle.loads(fresh)
    assert (str(model.evaluation_), str(comparison)) == printed
