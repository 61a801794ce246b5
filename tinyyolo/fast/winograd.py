"""3×3 convolution by Winograd's F(4×4, 3×3): 36 multiplications where im2col needs 144.

A row of 6 inputs d and a filter g of 3 give 4 outputs, OUTPUT @ ((FILTER @ g) * (INPUT @ d)).
In two dimensions each matrix becomes its Kronecker square, and summing over the input channels
turns the 36 elementwise products into 36 matrix products. Every step is linear, so the backward
pass is the same steps transposed.

The shapes in the comments are those of that `tile` of 4. With 2, it is F(2×2, 3×3): 16 for 36.
"""

import functools
import math

import numpy as np

from tinyyolo.backend import Array
from tinyyolo.fast.buffers import Allocate, scratch
from tinyyolo.fast.tiles import Tiling, tiling

POINTS = (0, 1, -1, 2, -2)  # and infinity
BLOCK_BYTES = 10 * 2**20  # transformed weights are four times the size, so make a part at a time
LANES = 32  # BLAS is slow on the columns that do not fill its registers


def evaluation(points: int, coefficients: int) -> Array:
    """The matrix (points, coefficients) that evaluates a polynomial at the points."""
    at_infinity = np.eye(coefficients)[-1]
    return np.vstack([np.vander(POINTS[: points - 1], coefficients, increasing=True), at_infinity])


def row_transforms(tile: int) -> tuple[Array, Array, Array]:
    """INPUT (6, 6), FILTER (6, 3) and OUTPUT (4, 6): polynomial multiplication, transposed."""
    span = tile + 2
    return np.linalg.inv(evaluation(span, span)).T, evaluation(span, 3), evaluation(span, tile).T


@functools.cache
def transforms(tile: int, dtype: np.dtype) -> list[Array]:
    """The same in two dimensions: (36, 36), (36, 9) and (16, 36)."""
    return [np.kron(each, each).astype(dtype, order="C") for each in row_transforms(tile)]


class Winograd:
    def __init__(self, weights: Array, square: int, tile: int) -> None:
        """`square` is 2 before a pool and otherwise 1. Outputs are (square², pixels, F)."""
        _, _, C, F = weights.shape
        self.weights, self.dtype = weights.reshape(9, C, F), weights.dtype
        self.square, self.tile = square, tile
        self.INPUT, self.FILTER, self.OUTPUT = transforms(tile, self.dtype)
        self.dweights: Array | None = None
        self.blocks = math.ceil(4 * weights.nbytes / BLOCK_BYTES)
        self.whole: Array | None = None

    def expand(self, x: Array, allocate: Allocate) -> Array:
        """The transformed tiles, (36, T, C)."""
        tiles = self.tiles(x)
        shape = len(self.INPUT), tiles.count, x.shape[-1]
        gathered = tiles.inputs.to_tiles(x, scratch("a", shape, self.dtype))
        return _transform(self.INPUT, gathered, allocate(shape, self.dtype))

    def forward(self, x: Array, inputs: Array, y: Array) -> None:
        (points, T, _), F = inputs.shape, y.shape[-1]
        products = scratch("a", (points, T, F), self.dtype)
        for part in self.parts(F):
            np.matmul(inputs, self.filters(slice(None), part), out=products[:, :, part])
        outputs = scratch("b", (self.tile**2, T, F), self.dtype)
        self.tiles(x).outputs.from_tiles(_transform(self.OUTPUT, products, outputs), y)

    def backward(self, x: Array, inputs: Array, dy: Array, dx: Array | None) -> None:
        tiles, (points, T, C), F = self.tiles(x), inputs.shape, dy.shape[-1]
        doutputs = tiles.outputs.to_tiles(dy, scratch("a", (self.tile**2, T, F), self.dtype))
        dproducts = _transform(self.OUTPUT.T, doutputs, scratch("c", (points, T, F), self.dtype))
        dinputs = scratch("a", inputs.shape, self.dtype)
        dweights = np.empty_like(self.weights)
        for part in self.parts(C):
            filters = self.filters(part, slice(None))
            np.matmul(dproducts, filters.swapaxes(1, 2), out=dinputs[:, :, part])
            dfilters = scratch("filters", filters.shape, self.dtype)
            np.matmul(inputs[:, :, part].swapaxes(1, 2), dproducts, out=dfilters)
            _transform(self.FILTER.T, dfilters, dweights[:, part])
        if self.dweights is not None:
            dweights += self.dweights
        self.dweights = dweights
        if dx is not None:
            dtiles = scratch("b", (self.tile + 2, self.tile + 2, *tiles.grid, C), self.dtype)
            _transform(self.INPUT.T, dinputs, dtiles)
            # A tile's last two rows are the first two of the tile below; likewise its columns.
            dtiles[:2, :, :, 1:] += dtiles[-2:, :, :, :-1]
            for row in dtiles:
                row[:2, :, :, 1:] += row[-2:, :, :, :-1]
            tiles.inputs.from_tiles(dtiles, dx)

    def weight_gradient(self) -> Array:
        """The sum over every call of `backward`."""
        assert self.dweights is not None
        return self.dweights.reshape(3, 3, *self.dweights.shape[1:])

    def tiles(self, x: Array) -> Tiling:
        return tiling(*x.shape[:3], self.square, self.tile)

    def parts(self, channels: int) -> list[slice]:
        size = LANES * math.ceil(channels / self.blocks / LANES)
        return [slice(start, start + size) for start in range(0, channels, size)]

    def filters(self, channels: slice, filters: slice) -> Array:
        """The transformed weights (36, C, F), or a part of them."""
        points, weights = len(self.FILTER), self.weights[:, channels, filters]
        if self.blocks > 1:
            out = scratch("filters", (weights.shape[1], points, weights.shape[2]), self.dtype)
            return np.matmul(self.FILTER, weights.swapaxes(0, 1), out=out).swapaxes(0, 1)
        if self.whole is None:
            self.whole = np.empty((points, *weights.shape[1:]), self.dtype)
            _transform(self.FILTER, weights, self.whole)
        return self.whole


def _transform(matrix: Array, tiles: Array, out: Array) -> Array:
    """Apply a matrix to every tile and channel: (places, T, C) to (len(matrix), T, C)."""
    np.matmul(matrix, tiles.reshape(len(tiles), -1), out=out.reshape(len(matrix), -1))
    return out
