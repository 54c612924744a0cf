"""A raw table of payments: lose least within a review budget, fit on every row, and export."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.preprocessing import OrdinalEncoder

from gpuimb.compose import to_sklearn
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
)
is_past = payments.time < payments.time.quantile(0.8)
past, future = payments[is_past], payments[~is_past]

# A missed fraud loses its amount, a review costs 5, and the team can review 5% of the payments.
# Every fold is scored on later payments than it learnt from.
result = compare_samplers(
    [ImportanceUnderSampler(random_state=0), RandomUnderSampler(random_state=0)],
    HistGradientBoostingClassifier(max_iter=20, max_depth=3, early_stopping=False),
    past,
    "fraud",
    time="time",
    cv=3,
    scoring="average_precision",
    tune_threshold={"alert_rate": 0.05},
    confidence=0.95,
    costs={"false_negative": "amount", "false_positive": 5},
    preprocess=make_column_transformer(
        (OrdinalEncoder(), ["channel", "abroad"]), ("passthrough", ["amount", "account_days"])
    ),
)
print(result)

# The winner of a comparison looks a little better than it is, so score it on other rows.
called = result.best("savings").fit(past, "fraud").predict(future)
saved = savings_score(future.fraud, called, false_negative=future.amount, false_positive=5)
print(
    f"\nOn the latest payments it reviews {called.mean():.1%}, and saves {saved:.2f} of the loss."
)

# What ships is plain scikit-learn, which gives true probabilities, and a rule of one line.
winner = result.best("savings").fit(payments, "fraud")
p = to_sklearn(winner.estimator_).predict_proba(payments)[:, 1]
print("Flag a payment where", winner.rule_)
flagged = payments.assign(p=p).eval(winner.rule_)
print("The export decides alike:", np.array_equal(flagged, winner.predict(payments)))
