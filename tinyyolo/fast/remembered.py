"""Winograd's transformed weights, made once for many predictions.

Anyone may change a weight in place at any time, so every prediction first compares checksums.
"""

import weakref

import numpy as np

from tinyyolo.backend import Array
from tinyyolo.fast.winograd import Winograd
from tinyyolo.layers import Convolution


class Remembered:
    def __init__(self, weights: Array, tile: int) -> None:
        _, _, C, F = weights.shape
        self.filters = np.empty(((tile + 2) ** 2, C, F), weights.dtype)
        self.checksums = np.full((9, C), np.nan, weights.dtype)  # equal to nothing
        # No two have a simple ratio, so a weight that moves to another filter changes the sum.
        self.multipliers = np.sqrt(np.arange(F) + np.pi).astype(weights.dtype)

    def lend_to(self, kernel: Winograd, channels: slice) -> None:
        """Give their filters to a kernel that holds just those channels' weights."""
        filters, checksums = self.filters[:, channels], kernel.weights @ self.multipliers
        if not np.array_equal(checksums, self.checksums[:, channels]):
            for part in kernel.parts(filters.shape[1]):
                filters[:, part] = kernel.filters(part, slice(None))
            self.checksums[:, channels] = checksums
        kernel.whole, kernel.blocks = filters, 1


_by_layer: weakref.WeakKeyDictionary[Convolution, dict[object, Remembered]]
_by_layer = weakref.WeakKeyDictionary()


def remembered(layer: Convolution, weights: Array, tile: int) -> Remembered:
    """It lasts as long as the layer does."""
    known, key = _by_layer.setdefault(layer, {}), (tile, weights.shape, weights.dtype)
    if key not in known:
        known[key] = Remembered(weights, tile)
    return known[key]
