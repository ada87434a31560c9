"""Our call with all its defaults, beside the nested search that its user would have written.

That is ``cross_val_score(GridSearchCV(...))`` and a final ``fit``. Our time includes printing the result.
"""

from functools import partial

import numpy as np
from harness import peak_megabytes, timed
from lightgbm import LGBMClassifier
from scipy.stats import loguniform, randint
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from workloads import logistic_grid

from sklearn_evalplus import NestedCrossValidator

SIZES = (200, 2_000, 20_000, 200_000)
# The estimator, its grid, and how many candidates are sampled. The models are small, so that 200,000 rows are bearable.
SEARCHES = {
    "linear": (make_pipeline(StandardScaler(), LogisticRegression()), logistic_grid(np.logspace(-3, 2, 6)), None),
    "forest": (
        RandomForestClassifier(min_samples_leaf=5, max_samples=0.1, random_state=0),
        {"n_estimators": [4, 8, 12], "max_features": [1, 2]},
        None,
    ),
    "booster": (
        LGBMClassifier(n_estimators=15, n_jobs=1, verbose=-1, random_state=0),
        {"learning_rate": loguniform(0.05, 0.5), "num_leaves": randint(4, 32)},
        5,
    ),
    "knn": (
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
        {"kneighborsclassifier__n_neighbors": [1, 3, 5, 7, 9, 11, 15, 21]},
        None,
    ),
}


def measure(name, n_rows, options):
    (estimator, grid, n_iter), width = SEARCHES[name], 4 if name == "knn" else 10
    X, y = make_classification(n_rows, width, n_informative=4, n_redundant=0, weights=[0.7], random_state=0)
    sampled = partial(RandomizedSearchCV, n_iter=n_iter, random_state=0)
    search = (sampled if n_iter else GridSearchCV)(estimator, grid)

    def ours(**design):
        return str(NestedCrossValidator(estimator, grid, n_iter=n_iter, **design).fit(X, y).evaluation_)

    theirs = timed(lambda: (cross_val_score(search, X, y), search.fit(X, y)), clock=options.clock)[0]
    seconds, summary = timed(ours, clock=options.clock)
    once = timed(partial(ours, cv=5), clock=options.clock)[0] if "repeats" in summary else seconds
    cells = [f"{name}, {n_rows:,} rows", f"{theirs:.2f}", f"{seconds:.2f}", f"{theirs / seconds:.1f}x"]
    cells.append(f"{theirs / once:.1f}x")
    if options.memory:
        cells.append(f"{peak_megabytes(ours):.1f} / {peak_megabytes(partial(search.fit, X, y)):.1f}")
    return theirs / seconds, cells
