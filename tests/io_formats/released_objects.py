"""One of every kind of result and fitted model that a user can pickle, and what each then shows.

Run it under a release, with the oldest supported libraries, to write that release's samples.
"""

import gzip
import json
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut

import sklearn_evalplus as ev

RNG = np.random.RandomState(0)
Y, GROUPS, WEIGHTS = np.arange(60) // 3 % 2, np.arange(60) // 3, np.arange(60) % 4 * 1.0
X = RNG.normal(size=(60, 2)) + Y[:, None]
RISKS, VALUES = 1 / (1 + np.exp(0.5 - X[:, 0])), X[:, 0] + RNG.normal(size=60)
TIMES = np.rec.fromarrays([np.arange(60) % 4 > 0, np.exp(-VALUES)], names=["event", "time"])


def make():
    tuned = LogisticRegression(), {"C": [0.1, 1]}
    model = ev.NestedCrossValidator(*tuned, scoring=["uar", "roc_auc"], cv=3, return_estimator=True).fit(X, Y)
    decided = ev.NestedCrossValidator(*tuned, cv=3, calibration="sigmoid", threshold="uar").fit(X, Y, groups=GROUPS)
    comparison = ev.compare_estimators({"a": tuned, "b": LogisticRegression(C=1e-3)}, X, Y, cv=3, refit=True)
    labels = ev.evaluate_predictions(pd.DataFrame(X > 0.5, columns=["p", "q"]), y_proba=np.c_[RISKS, RISKS])
    regression = ["pearson", "spearman", "calibration_slope", "calibration_intercept", "neg_median_absolute_error"]
    horizon = ev.metrics.make_horizon_scorer("roc_auc", 1)
    own = sk.make_scorer(sk.adjusted_rand_score)
    seeds = {
        name: ev.evaluate_scores(X[:, i], row=np.arange(60) % 20, seed=np.arange(60) // 20)
        for i, name in enumerate("ab")
    }
    return {
        "model": model,
        "decided": decided,
        "families": ev.NestedCrossValidator(
            {"a": tuned, "b": GridSearchCV(*tuned, cv=2)}, cv=ev.NestedKFold(3), inner_cv=2
        ).fit(X, Y),
        "regression": ev.NestedCrossValidator(Ridge(), scoring=regression, cv=ev.HoldoutSplit()).fit(X, VALUES),
        "classifier": decided.best_estimator_,
        "stopping": ev.EarlyStopping(SGDClassifier(random_state=0), max_epochs=3).fit(X, Y),
        "ensemble": ev.FoldEnsembleClassifier(LogisticRegression(), cv=ev.BootstrapSplit(2)).fit(X, Y),
        "comparison": comparison,
        "seeds": ev.compare_evaluations(seeds),
        "rebalanced": ev.NestedCrossValidator(LogisticRegression(), cv=LeaveOneGroupOut(), scoring="roc_auc")
        .fit(X, Y, groups=GROUPS)
        .evaluation_,
        "weighted": ev.evaluate_predictions(Y, y_proba=RISKS, fold=GROUPS % 3, sample_weight=WEIGHTS, scoring="f1"),
        "own scorer": ev.evaluate_predictions(Y, y_proba=RISKS, fold=GROUPS % 3, scoring=own),
        "lambda": ev.evaluate_predictions(Y, y_proba=RISKS, scoring=sk.make_scorer(lambda a, b: np.sum(a == b))),
        "hard labels": ev.evaluate_predictions(Y, RISKS > 0.5, scoring=sk.make_scorer(sk.roc_auc_score)),
        "survival": ev.evaluate_predictions(TIMES, y_proba=RISKS, scoring={"c": "concordance_index", "auc": horizon}),
        "by_group": decided.evaluation_.by_group("vote"),
        "subgroups": model.evaluation_.subgroups(GROUPS < 10),
        "sites": model.evaluation_.by_site(GROUPS // 5),
        "labels": labels.by_label("roc_auc"),
        "equivalence": comparison.equivalence("a", "b", margin=0.1),
        "sample_size": model.evaluation_.sample_size(width=0.1),
        "permutation": ev.permutation_test(tuned, X, Y, n_permutations=3, cv=2),
        "curve": ev.evaluate_learning_curve(tuned, X, Y, train_sizes=[0.7, 1.0], cv=3),
        "importance": ev.feature_importance(model, X, Y),
        "bootstrap": ev.bootstrap_score(tuned, X, Y, n_resamples=12),
        "stability": ev.resampling_stability(tuned, X, Y, n_resamples=3),
        "datasets": ev.compare_across_datasets({"a": [0.9, 0.8, 0.7], "b": [0.7, 0.6, 0.75]}),
        "pieces": [
            labels.predictions,
            model.evaluation_.interval(),
            model.evaluation_.confusion_matrix(),
            comparison.pairs[0],
            comparison.bayesian("a", "b", rope=0.01),
            ev.stats.mcnemar_test(Y, Y, 1 * (RISKS > 0.5)),
            ev.stats.friedman_test(X[:9]),
            next(ev.NestedKFold().split_nested(X)),
            ev.PredefinedHoldoutSplit(GROUPS % 3, names=range(3)),
            [ev.make_uar_scorer(), ev.make_f_alpha_scorer(), ev.metrics.make_net_benefit_scorer(0.2), horizon],
        ],
    }


def shown(one):
    """What must stay: predictions, estimates, the tests that were run, and the codes of stored notes."""
    if isinstance(one, list):
        return [type(piece).__name__ for piece in one[1:]] + [
            {name: column.tolist() for name, column in one[0].items()}
        ]
    if hasattr(one, "predict"):
        return [one.predict(X).tolist(), shown(one.evaluation_) if hasattr(one, "evaluation_") else None]
    assert str(one)
    assert one.methods_text()
    if isinstance(one, ev.Evaluation):
        return [one.score(name) for name in one.scores]
    if hasattr(one, "evaluations"):
        evaluations = one.evaluations.values() if isinstance(one.evaluations, dict) else one.evaluations
        return [*map(shown, evaluations), [(pair.method, pair.pvalue) for pair in getattr(one, "pairs", ())]]
    return one.to_frame().to_dict("list")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    objects, stem = make(), Path(sys.argv[1]) / f"everything-{ev.__version__}"
    Path(f"{stem}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(objects, protocol=4)))
    Path(f"{stem}.json").write_text(json.dumps({name: shown(one) for name, one in objects.items()}))
