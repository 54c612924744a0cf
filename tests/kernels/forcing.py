"""Hold the CPU's search to one index and one instruction set, and see that they ran."""

import ctypes
import os
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np

from cpu_fallback import native
from cpu_fallback.indexes import choice, panels, tree
from cpu_fallback.plain.search import PlainIndex
from cpu_fallback.plain.table import PlainTableIndex
from cpu_fallback.request import Kind

COMPILED = "table", "tree", "floats", "bytes", "sparse"
IN_NUMPY = "plain", "k-d", "plain table", "plain sparse"


def library():
    """`GPUIMB_TEST_LIBRARY` names another build, such as one with sanitizers."""
    return ctypes.CDLL(os.environ.get("GPUIMB_TEST_LIBRARY") or str(native.LIBRARY))


def using(kernels):
    """None is as if the library were missing, though with no warning."""
    return mock.patch.object(native, "kernels", return_value=kernels)


def _serves(name, request):
    if name == "bytes":
        return request.kind != Kind.FARTHEST and request.metric.is_euclidean
    unserved = {"tree": Kind.FARTHEST, "plain table": Kind.COUNT}
    return request.kind != unserved.get(name) and (
        "sparse" not in name or request.metric.is_euclidean
    )


def _all_but_one_column(kernels, sample, *_):
    """However blunt that makes the filter."""
    return np.arange(sample.shape[1] > 3, sample.shape[1])


@contextmanager
def held_to(name, kernels=None):
    """Wherever that index can answer, whatever the job's size. Fails if another one answered."""
    make_index, ran = choice.make_index, []

    def made(request, n_threads):
        if name == "plain table" and _serves(name, request):
            index = PlainTableIndex(request, n_threads)
        elif name in IN_NUMPY:
            index = PlainIndex(request, n_threads)
        else:
            index = make_index(request, n_threads)
            assert index.kernels is kernels
        wanted = {"k-d": "plain", "plain sparse": "plain"}.get(name, name)
        assert index.name == wanted or not _serves(name, request)
        assert hasattr(request.references.source, "indptr") == (
            "sparse" in name and _serves(name, request)
        )
        ran.append(index.name)
        return index

    kernels = None if name in IN_NUMPY else kernels or native.kernels()
    choices = {
        "make_index": made,
        "suits_table": lambda request: name == "table",
        "suits_tree": lambda request: name == "tree" and _serves(name, request),
        "suits_bytes": lambda *_: name == "bytes",
        "columns_if_sharp": _all_but_one_column,
        "TREE_WIDTH": 10**9,
    }
    with ExitStack() as patches:
        patches.enter_context(using(kernels))
        patches.enter_context(mock.patch.multiple(choice, **choices))
        patches.enter_context(
            mock.patch.object(PlainIndex, "_suits_tree", return_value=name == "k-d")
        )
        patches.enter_context(mock.patch("gpuimb.backend.matrix._DENSE_TILE_WIDTH", 0))
        # So that even a few rows are shared among jobs.
        patches.enter_context(mock.patch.object(tree, "_ROWS_PER_JOB", 128))
        patches.enter_context(mock.patch.object(panels, "_CELLS_PER_JOB", 0))
        yield ran
