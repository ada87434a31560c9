import numpy as np
import pytest
from scipy.stats import uniform
from sklearn import config_context
from sklearn import metrics as sk
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier
from support import Counting, evaluate

from sklearn_evalplus import compare_across_datasets, load_result

GROUPS, WEIGHTS = np.arange(60) // 2, np.arange(1.0, 61)


@pytest.mark.filterwarnings("ignore:Some candidates failed")
@pytest.mark.parametrize(
    ("fact", "estimator", "options"),
    [
        (
            "9 randomly sampled settings of shift (9 values from",
            Counting(),
            {"grid": {"shift": uniform()}, "n_iter": 9},
        ),
        ("one setting of shift (1)", Counting(), {"grid": {"shift": [1]}}),
        ("failed, and were not chosen", DecisionTreeClassifier(), {"grid": {"max_depth": [-1, 2]}}),
        ("fitted with sample weights", GaussianNB(), {"sample_weight": WEIGHTS}),
        ("recall (positive class 0", Counting(), {"scoring": sk.make_scorer(sk.recall_score, pos_label=0)}),
        ("beta=2, average=macro", Counting(), {"scoring": sk.make_scorer(sk.fbeta_score, beta=2, average="macro")}),
    ],
)
def test_a_fact_is_stated_only_where_it_holds(data, tmp_path, fact, estimator, options):
    evaluate(estimator, *data, cv=3, **options).save(tmp_path / "saved")
    assert fact in load_result(tmp_path / "saved").methods_text()
    assert fact not in evaluate(Counting(), *data, {"shift": [0, 1]}, cv=3, groups=GROUPS, n_iter=5).methods_text()


def test_weights_that_reach_only_the_scorer(data):
    with config_context(enable_metadata_routing=True):
        scorer = sk.make_scorer(sk.accuracy_score).set_score_request(sample_weight=True)
        model = GaussianNB().set_fit_request(sample_weight=False)
        text = evaluate(model, *data, scoring=scorer, sample_weight=WEIGHTS).methods_text()
    assert "accuracy (with sample weights" in text
    assert "fitted with sample weights" not in text


def test_each_data_sets_design_is_described(data):
    result = compare_across_datasets([Counting(), Counting(1)], {"a": data, "b": (*data, GROUPS), "c": data}, cv=3)
    plain, grouped = result.methods_text().split("On b, ")
    assert ("On a and c, " in plain, "group" in plain, "rows of a group" in grouped) == (True, False, True)
