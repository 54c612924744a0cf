"""Balanced batches of row numbers, for a training loop that loads its own rows."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import Array, move_sparse, owners, spans, to_host
from gpuimb._core.types import PerRow, Seed, Strategy
from gpuimb._core.votes import interleaved, largest_remainder
from gpuimb._sampling.strategy import OVER, resolve_strategy
from gpuimb._y.base import open_y
from gpuimb._y.classes import is_one_hot, read_labels
from gpuimb._y.label_sets import read_label_sets
from gpuimb.over_sampling.base import BaseOverSampler

__all__ = ["BalancedBatchSampler"]


def _classes_in(y: PerRow) -> tuple[Array, Array]:
    """The classes, and each row's place among them."""
    if (given := open_y(y)).n_columns == 1 or is_one_hot(given):
        labels = read_labels(y)
        return labels.classes, to_host(labels.codes)
    sets = read_label_sets(y)
    flags, by_size = move_sparse(sets.flags, None), np.argsort(sets.counts(), kind="stable")
    rarest = np.full(flags.shape[0], len(by_size))
    np.minimum.at(rarest, owners(np.diff(flags.indptr)), by_size.argsort()[flags.indices])
    present, codes = np.unique(rarest, return_inverse=True)
    return np.array([*sets.classes[by_size].tolist(), None], object)[present], codes


class BalancedBatchSampler:
    """Lists of row numbers in which rare classes come more often, from the labels alone.

    Give it to PyTorch's `DataLoader` as `batch_sampler`. Each batch has the classes' shares as
    nearly as its size allows, and no row comes again until all of its class have come. Every pass
    draws anew.

    Parameters
    ----------
    y : array
        One label for each row of the data set, or a matrix of 0 and 1. In a matrix, each row counts
        as of its rarest label, and those with none as of one more class, named None.
    batch_size : int
        The number of rows in a batch, on each rank.
    sampling_strategy : str, float, dict or callable
        "auto" gives the classes equal shares. Another name, or a float, gives the shares that an
        over-sampler's output would have. With those, an epoch is as long as y. A dict maps a label
        to its number of rows in an epoch, and a function of y returns such a dict.
    random_state : int, RandomState or None
        The seed. With several ranks it must be an int, the same on all.
    rank : int
        Which of the processes this is, from 0.
    world_size : int
        How many processes share each epoch. All get equally many batches. Leave it at 1
        under Accelerate, whose `prepare` shares the batches out itself.
    drop_last : bool
        Leave out a last batch that is short.

    >>> batches = BalancedBatchSampler([0] * 7 + [1], 4, random_state=0)
    >>> len(batches), [batch.count(7) for batch in batches]
    (2, [2, 2])
    """

    _rules: ClassVar = {
        **BaseOverSampler._rules,
        "batch_size": rules.integer(),
        "random_state": rules.RANDOM_STATE,
        "world_size": rules.integer(),
        "drop_last": rules.BOOLEAN,
    }

    drop_last = False  # for one that was pickled before it had the parameter

    def __init__(
        self,
        y: PerRow,
        batch_size: int,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
        rank: int = 0,
        world_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        rules.check_values("BalancedBatchSampler", self._rules, locals())
        rules.check_values(
            "BalancedBatchSampler", {"rank": rules.integer(0, world_size - 1)}, locals()
        )
        if world_size > 1 and not rules.integer(0).accepts(random_state):
            raise ValueError(
                "Several ranks must draw the same epoch to share it out. Give each the same int as "
                "random_state."
            )
        self.batch_size, self.rank, self.world_size = batch_size, rank, world_size
        self._seed, self._epoch = check_random_state(random_state).randint(2**31), 0
        self.drop_last, (classes, codes) = drop_last, _classes_in(y)
        sizes = np.bincount(codes).tolist()
        self._rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes)[:-1])
        if callable(sampling_strategy):
            sampling_strategy = sampling_strategy(classes[codes])
        is_exact, by_label = isinstance(sampling_strategy, Mapping), list(classes)
        # From sizes of 0, a dict may ask for fewer rows than a class has.
        before = dict(zip(by_label, [0] * len(sizes) if is_exact else sizes, strict=True))
        if isinstance(sampling_strategy, float) and min(sizes) >= sampling_strategy * max(sizes):
            sampling_strategy = {}
        added = resolve_strategy(sampling_strategy, before, OVER, lambda function: function)
        self._shares = [
            before[label] + added[label] if label in added else size
            for label, size in zip(by_label, sizes, strict=True)
        ]
        self._rows_per_rank = -(-(sum(self._shares) if is_exact else len(codes)) // world_size)
        if not self._rows_per_rank:
            raise ValueError("sampling_strategy asks for no rows at all. Give some class a size.")

    def __len__(self) -> int:
        n_full, n_left = divmod(self._rows_per_rank, self.batch_size)
        return int(n_full + (n_left > 0 and not self.drop_last))

    @property
    def sampler(self) -> Self:
        """Itself, since this is where Lightning and Accelerate look for `set_epoch`."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that of this epoch. Later passes count on from it."""
        rules.check_values("set_epoch", {"epoch": rules.integer(0, 2**32 - 1)}, locals())
        self._epoch = epoch

    def _drawn(self, rng: np.random.RandomState) -> Array:
        counts = largest_remainder(self._shares, self._rows_per_rank * self.world_size)
        by_class = [
            rows[rng.rand(-(-n // len(rows)), len(rows)).argsort(axis=1).ravel()[:n]]
            for rows, n in zip(self._rows, counts, strict=True)
        ]
        places = np.argsort(interleaved(counts, rng.rand(len(counts))), kind="stable")
        drawn = np.empty(len(places), np.int64)
        drawn[places] = np.concatenate(by_class)
        return drawn.reshape(self.world_size, -1)[self.rank]

    def __iter__(self) -> Iterator[list[int]]:
        rng = np.random.RandomState([self._seed, self._epoch])
        self._epoch += 1
        rows = self._drawn(rng)
        for span in spans(len(rows), self.batch_size)[: len(self)]:
            yield rng.permutation(rows[span]).tolist()
