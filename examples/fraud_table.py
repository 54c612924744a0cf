"""A raw table of payments, with ids, times, categories and gaps, to calibrated probabilities."""

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score, brier_score_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from gpuimb.compose import ResampledClassifier, TableSampler
from gpuimb.over_sampling import SMOTE

rng, n = np.random.default_rng(0), 20_000
fraud = rng.random(n) < 0.02
payments = pd.DataFrame(
    {
        "id": 2**60 + np.arange(n),
        "time": pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(10**7, size=n), "s"),
        "amount": rng.lognormal(3 + 1.5 * fraud).round(2),
        "account_days": pd.array(rng.geometric(np.where(fraud, 0.01, 0.002)), "Int32"),
        "channel": np.where(rng.random(n) < 0.3 + 0.5 * fraud, "web", "shop"),
        "abroad": rng.random(n) < 0.05 + 0.3 * fraud,
    }
)
payments.loc[rng.random(n) < 0.1, "account_days"] = None
X_train, X_test, y_train, y_test = train_test_split(payments, fraud, stratify=fraud, random_state=0)

# The sampler sees the raw table, so it never interpolates an id or an encoded category.
sampler = TableSampler(SMOTE(random_state=0), passthrough=["id"], scale=True, missing="ignore")
classifier = make_pipeline(
    make_column_transformer(
        (OrdinalEncoder(), ["channel", "abroad"]), ("passthrough", ["amount", "account_days"])
    ).set_output(transform="pandas"),
    HistGradientBoostingClassifier(max_iter=30, max_depth=3, random_state=0),
)
balanced = ResampledClassifier(sampler, classifier)
# Each calibration fold is resampled for training only, and calibrated on untouched rows.
calibrated = CalibratedClassifierCV(balanced, method="isotonic", cv=3)

print(f"true fraud rate   {y_test.mean():.3f}")
for name, model in {"balanced": balanced, "calibrated": calibrated}.items():
    risk = model.fit(X_train, y_train).predict_proba(X_test)[:, 1]
    print(
        f"{name:<11} mean {risk.mean():.3f}, Brier score {brier_score_loss(y_test, risk):.4f}, "
        f"average precision {average_precision_score(y_test, risk):.2f}"
    )
