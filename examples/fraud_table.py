"""A raw table of payments: find the way to lose least, fit it on every row, and export it."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import TimeSeriesSplit
from sklearn.preprocessing import OrdinalEncoder

from gpuimb.compose import MinimumCostClassifier, to_sklearn
from gpuimb.metrics import savings_score
from gpuimb.model_selection import compare_samplers
from gpuimb.under_sampling import ImportanceUnderSampler, RandomUnderSampler

rng, n = np.random.default_rng(0), 30_000
fraud = rng.random(n) < 0.02
payments = pd.DataFrame(
    {
        "time": pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(10**7, size=n), "s"),
        "amount": rng.lognormal(3 + 0.5 * fraud, 1.4).round(2),
        "account_days": np.where(rng.random(n) < 0.1, np.nan, rng.geometric(0.002 + 0.008 * fraud)),
        "channel": np.where(rng.random(n) < 0.3 + 0.5 * fraud, "web", "shop"),
        "abroad": rng.random(n) < 0.05 + 0.3 * fraud,
        "fraud": fraud,
    }
).sort_values("time")
X, y = payments.drop(columns="fraud"), payments.fraud
past, future = slice(0, 24_000), slice(24_000, n)

# A missed fraud loses its amount, and a review costs 5. Every fold is scored on later payments.
costs = {"false_negative": "amount", "false_positive": 5}
result = compare_samplers(
    [ImportanceUnderSampler(random_state=0), RandomUnderSampler(random_state=0)],
    HistGradientBoostingClassifier(max_iter=20, max_depth=3, early_stopping=False),
    X[past],
    y[past],
    cv=TimeSeriesSplit(3),
    scoring="average_precision",
    costs=costs,
    preprocess=make_column_transformer(
        (OrdinalEncoder(), ["channel", "abroad"]), ("passthrough", ["amount", "account_days"])
    ),
)
print(result)

# The winner of a comparison looks a little better than it is, so score it on other rows.
called = result.best("savings").fit(X[past], y[past]).predict(X[future])
saved = savings_score(y[future], called, false_negative=X[future].amount, false_positive=5)
print(f"\nOn the latest payments it saves {saved:.2f} of the loss.")

winner = result.best("savings").fit(X, y)
if isinstance(winner, MinimumCostClassifier):  # scikit-learn has no threshold for each row
    p = to_sklearn(winner.estimator_).predict_proba(X)[:, 1]
    flagged = p * X.amount > (1 - p) * 5
else:
    flagged = to_sklearn(winner).predict(X)
print("The export decides alike:", np.array_equal(flagged, winner.predict(X)))
