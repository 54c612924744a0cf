"""From cuDF through gpuimb to cuML, without leaving the GPU. Its argument is the number of rows."""

import sys

import cudf
import cuml
import numpy as np

from gpuimb.combine import SMOTETomek
from gpuimb.metrics import geometric_mean_score

rng, n = np.random.default_rng(0), int(sys.argv[1]) if sys.argv[1:] else 200_000
rare = rng.random(n) < 0.02
X = cudf.DataFrame({f"x{j}": rng.standard_normal(n, np.float32) + 2 * rare for j in range(16)})
y = cudf.Series(rare.astype(np.int32), name="label")
split = n * 3 // 4

X_balanced, y_balanced = SMOTETomek(random_state=0).fit_resample(X.iloc[:split], y.iloc[:split])
print(type(X_balanced), f"{y_balanced.mean():.0%} of {len(y_balanced):,} rows are rare")

# xgboost.XGBClassifier(device="cuda") takes the same frames.
forest = cuml.RandomForestClassifier(n_estimators=50, max_depth=10, random_state=0)
predicted = forest.fit(X_balanced, y_balanced).predict(X.iloc[split:])
print(f"G-mean {geometric_mean_score(y.iloc[split:], predicted):.3f}")
