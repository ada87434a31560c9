"""What release 0.2.0 saved and pickled, under the oldest supported libraries, with the values that it gave then."""

import json
import pickle
import warnings
from pathlib import Path

import pytest
from sklearn.exceptions import InconsistentVersionWarning
from support import bounds

from sklearn_evalplus import load_result

SAMPLES = Path(__file__).parents[1] / "samples"
EXPECTED = json.loads((SAMPLES / "objects-0.2.0.json").read_text())


def test_the_samples_of_format_2_open_whole():
    comparison = load_result(SAMPLES / "comparison-v2.zip")
    assert [pair.adjusted_pvalue for pair in comparison.pairs] == pytest.approx(EXPECTED["pvalues"], rel=1e-4)
    assert [pair.difference for pair in comparison.retest("influence_t").pairs] == [
        p.difference for p in comparison.pairs
    ]
    assert comparison.evaluations["ours"].thresholds.tolist() == EXPECTED["thresholds"]
    assert "table was fitted elsewhere" in comparison.methods_text()
    for name in ("by-group", "rebalanced"):
        evaluation = load_result(SAMPLES / f"{name}-v2.zip")
        assert bounds(evaluation.rescore("roc_auc").interval()) == pytest.approx(EXPECTED[name], abs=0.06)
        assert "p7" in evaluation.predictions["group"]


def test_the_pickles_open_and_can_be_used(data):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InconsistentVersionWarning)
        warnings.filterwarnings("ignore", "numpy.core")
        old = pickle.loads((SAMPLES / "objects-0.2.0.pickle").read_bytes())
    X, y = data
    assert old["decided"].predict_proba(X[:4])[:, 1] == pytest.approx(EXPECTED["probabilities"])
    assert old["decided"].predict(X).tolist() == EXPECTED["labels"]
    assert old["scorer"](old["stopping"], X, y) == pytest.approx(EXPECTED["benefit"])
    assert [len(rows) for rows in next(old["splitter"].split(X))] == [30, 16]
    assert [one.score() for one in old["subgroups"].evaluations.values()] == EXPECTED["subgroups"]
    assert [one.score() for one in old["curve"].evaluations] == EXPECTED["curve"]
    assert old["permutations"].pvalue == EXPECTED["pvalue"]
    assert old["importance"].table["importance"].tolist() == EXPECTED["importance"]
    assert all(
        str(old[name]) and old[name].methods_text() for name in ("subgroups", "curve", "permutations", "importance")
    )
