"""Predict a year's progress of diabetes from ten baseline measurements, and see whether a forest beats a ridge.

The data comes with scikit-learn. This needs the ``plot`` extra, and writes two figures into the current folder.
"""

from sklearn.datasets import load_diabetes
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

from sklearn_evalplus import NestedKFold, compare_estimators, plot

X, y = load_diabetes(return_X_y=True)
models = {
    "ridge": (Ridge(), {"alpha": [0.001, 0.03, 1]}),
    "forest": RandomForestRegressor(30, min_samples_leaf=5, max_features=3, random_state=0),
}
scoring = ["neg_root_mean_squared_error", "pearson", "calibration_slope"]
result = compare_estimators(models, X, y, scoring=scoring, cv=NestedKFold(5, n_repeats=3))
print(result, result.equivalence("ridge", "forest", margin=3), sep="\n\n")

ridge = result.evaluations["ridge"]
plot.PredictionErrorDisplay.from_result(ridge).figure_.savefig("observed.png", dpi=110)
plot.PredictionErrorDisplay.from_result(ridge, kind="residual_vs_predicted").figure_.savefig("residuals.png", dpi=110)
