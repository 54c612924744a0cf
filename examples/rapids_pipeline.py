"""From cuDF through gpuimb to cuML, without leaving the GPU."""

import cudf
import cuml
import cupy

from gpuimb.combine import SMOTETomek
from gpuimb.metrics import geometric_mean_score

rng, n = cupy.random.default_rng(0), 200_000
rare = rng.random(n) < 0.02
X = cudf.DataFrame({f"x{j}": rng.standard_normal(n, cupy.float32) + rare for j in range(16)})
y = cudf.Series(rare.astype(cupy.int32), name="label")
split = n * 3 // 4

X_balanced, y_balanced = SMOTETomek(random_state=0).fit_resample(X.iloc[:split], y.iloc[:split])
print(type(X_balanced), y_balanced.value_counts())

# xgboost.XGBClassifier(device="cuda") takes the same frames.
forest = cuml.RandomForestClassifier(n_estimators=50, max_depth=10, random_state=0)
predicted = forest.fit(X_balanced, y_balanced).predict(X.iloc[split:])
print(f"G-mean {geometric_mean_score(y.iloc[split:], predicted):.3f}")
