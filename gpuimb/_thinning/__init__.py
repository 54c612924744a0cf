"""Under-sampling in which a row's fate depends on that row alone, so that any engine can decide it.

`cells` reads a batch by value, `survey` makes the passes that fit a `Sieve`, and `engines/` runs
those passes, or the sieve, where each kind of table lives.
"""
