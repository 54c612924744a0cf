"""imbalanced-learn's own tests, run against gpuimb: `python -m tests.peer`.

They run from the installed wheel, with `imblearn` standing for gpuimb. Nothing here is named like
a test, so plain `pytest` collects none of it.
"""
