"""Write a sampler that gets Plans, every container, mixed tables, the GPU and Dask.

Subclass `BaseOverSampler`, `BaseUnderSampler` or `BaseCleaningSampler`, and define
`choose(self, data, targets)`. It says what each output row is made of, and never builds one.
gpuimb's own samplers are written with these names alone.
"""

from cpu_fallback.request import NO_ROW
from gpuimb._core.recipe import Blend, Noise, Recipe, Take, Values, Voted
from gpuimb._core.tags import SamplerTags
from gpuimb._inputs.tables import TableColumns
from gpuimb._sampling.conformance import check_sampler
from gpuimb._sampling.data import Data
from gpuimb._sampling.inner_models import Models
from gpuimb._sampling.neighbourhood import Neighbourhood
from gpuimb._sampling.other_y import LabelSetData, QuantityData
from gpuimb._sampling.steps import recipe_of, trusted
from gpuimb._sampling.values import FeatureValues
from gpuimb._y.label_sets import count_labels
from gpuimb._y.quantities import numbers_of
from gpuimb.backend.search import Neighbours, Search

__all__ = [
    "NO_ROW",
    "Blend",
    "Data",
    "FeatureValues",
    "LabelSetData",
    "Models",
    "Neighbourhood",
    "Neighbours",
    "Noise",
    "QuantityData",
    "Recipe",
    "SamplerTags",
    "Search",
    "TableColumns",
    "Take",
    "Values",
    "Voted",
    "check_sampler",
    "count_labels",
    "numbers_of",
    "recipe_of",
    "trusted",
]
