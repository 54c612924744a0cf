"""Balance a million rows, on a GPU if there is one."""

import logging
import sys
import time

import numpy as np
from sklearn.datasets import make_classification

from gpuimb.over_sampling import SMOTE

X, y = make_classification(1_000_000, 32, n_informative=16, weights=[0.97], random_state=0)
X = X.astype(np.float32)

logging.basicConfig(stream=sys.stdout, format="Back end: %(message)s")
logging.getLogger("gpuimb").setLevel(logging.INFO)
started = time.perf_counter()
X_balanced, y_balanced = SMOTE(random_state=0).fit_resample(X, y)
seconds = time.perf_counter() - started

print("Before:  ", dict(enumerate(np.bincount(y).tolist())))
print("After:   ", dict(enumerate(np.bincount(y_balanced).tolist())))
print(f"Time:     {seconds:.2f} s")
