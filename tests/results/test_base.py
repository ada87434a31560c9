"""Every result prints, tabulates, describes its methods, and is saved and pickled whole."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import sklearn_evalplus as ev

Y = np.tile([0, 1], 30)
X = np.random.RandomState(0).normal(size=(60, 3)) + 0.8 * Y[:, None]
TUNED = GaussianNB(), {"var_smoothing": [1e-9, 1.0]}


def fitted():
    return ev.NestedCrossValidator(*TUNED, cv=3, return_estimator=True).fit(X, Y)


def compared():
    return ev.compare_estimators({"a": TUNED, "b<&_": GaussianNB(priors=[0.3, 0.7])}, X, Y, cv=3)


MAKERS = {
    "BootstrapResult": lambda: ev.bootstrap_score(TUNED, X, Y, n_resamples=12),
    "Comparison": compared,
    "DatasetComparison": lambda: ev.compare_across_datasets({"a": [0.9, 0.8, 0.7], "b": [0.7, 0.6, 0.75]}),
    "EquivalenceResult": lambda: compared().equivalence("a", "b<&_", margin=0.1),
    "SampleSizeResult": lambda: fitted().evaluation_.sample_size(width=0.1),
    "SitesResult": lambda: fitted().evaluation_.by_site(np.arange(60) // 15),
    "LabelsResult": lambda: ev.evaluate_predictions(
        pd.DataFrame(X > 0, columns=[*"abc"]), y_proba=np.abs(X) / 9
    ).by_label(),
    "Evaluation": lambda: fitted().evaluation_,
    "ImportanceResult": lambda: ev.feature_importance(fitted(), X, Y, features={("a", 1): [0, 1], "b": 2}),
    "LearningCurveResult": lambda: ev.evaluate_learning_curve(TUNED, X, Y, train_sizes=[0.6, 1.0], cv=3),
    "PermutationResult": lambda: ev.permutation_test(TUNED, X, Y, n_permutations=3, cv=3),
    "StabilityResult": lambda: ev.resampling_stability(TUNED, X, Y, n_resamples=3),
    "Subgroups": lambda: fitted().evaluation_.subgroups(pd.to_datetime(np.arange(60) // 30, unit="D")),
}


def forms(result):
    return (
        str(result),
        repr(result),
        result.notes,
        result.methods_text(),
        result.to_latex(),
        result.to_markdown(),
        result._repr_html_(),
    )


def test_every_exported_result_is_covered():
    classes = [getattr(ev.results, name) for name in ev.results.__all__]
    assert {kind.__name__ for kind in classes if issubclass(kind, ev.results.Result)} == {"Result", *MAKERS}


@pytest.mark.filterwarnings("ignore::sklearn_evalplus.exceptions.ReliabilityWarning")
@pytest.mark.parametrize("name", MAKERS)
def test_every_form_survives_saving_and_pickling(name, tmp_path):
    result = MAKERS[name]()
    assert type(result) is getattr(ev.results, name)
    assert result.methods_text().endswith(".")
    assert len(result.to_frame())
    assert b"sklearn_evalplus._" not in pickle.dumps(result)
    result.save(tmp_path / "result.zip")
    for again in (ev.load_result(tmp_path / "result.zip"), pickle.loads(pickle.dumps(result))):
        assert forms(again) == forms(result)
        pd.testing.assert_frame_equal(again.to_frame(), result.to_frame())
