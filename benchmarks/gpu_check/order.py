"""Which steps are run, and when."""

import re
import subprocess
from functools import partial

from benchmarks.gpu_check import ROOT
from benchmarks.gpu_check import steps as run
from benchmarks.gpu_check.rows import SAMPLERS
from benchmarks.tuning import TUNINGS

_FIRST_TESTS = "tests/backend/test_search.py", "tests/backend/cuda/test_backend.py"


def _test_files(keywords):
    """A file that cannot be imported is listed too, and fails as a step of its own."""
    yield from _FIRST_TESTS
    command = run.pytest_command("-q", "tests", "--collect-only", "-k", keywords)
    listing = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    yield from sorted(
        {*re.findall(r"^(?:ERROR )?(tests/\S+?\.py)", listing, re.M)} - {*_FIRST_TESTS}
    )


def steps(options):
    """Each step's name, and a function that gives its generator."""

    def rows(n):
        return max(round(n * options.scale), 100)

    million, ten_million = rows(10**6), rows(10**7)
    yield "self-check", run.self_checked
    if options.tune:
        yield from ((str(tuning), partial(run.search, million, tuning)) for tuning in TUNINGS)
        return
    yield "filters agree", partial(run.filters_agree, rows(200_000))
    yield "awkward rows", partial(run.awkward_rows, rows(200_000))
    for name in SAMPLERS:
        yield f"{name}, 1M rows", partial(run.beside_the_cpu, name, million)
    for name in SAMPLERS if options.data else ():
        yield f"{name}, {options.data.name}", partial(run.from_file, name, options.data)
    for name in SAMPLERS:
        yield f"{name}, 10M rows", partial(run.alone, name, ten_million)
    for name in SAMPLERS[:4]:
        yield f"{name}, profile", partial(run.profile, name, ten_million)
    yield "search", partial(run.search, million, TUNINGS[0])
    yield "search, PyTorch", partial(run.beside_torch, million)
    yield "crossover", partial(run.crossover, [rows(n) for n in (3000, 10_000, 50_000)])
    yield "first use", run.first_use
    for file in _test_files(options.k) if options.tests else ():
        yield file, partial(run.tests, file, options.k)
