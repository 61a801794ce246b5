"""Convolution by im2col, for the layers that Winograd's method does not suit.

Before a pool, one larger patch serves a whole 2×2 square of outputs, which copies far fewer pixels.
Each of the four reads its own stretch of that patch. Zero weights cancel the pixels between its
rows, which are dots here:

    a b c .    the top left output reads "a b c . d e f . g h i", and the top right one
    d e f .    reads as many pixels, starting from b
    g h i .
    . . . .
"""

import numpy as np

from tinyyolo.backend import Array
from tinyyolo.fast.buffers import Allocate, runs, scratch
from tinyyolo.layers.windows import Window


class Direct:
    def __init__(self, weights: Array, window: Window, square: int) -> None:
        """`square` is 2 before a pool and otherwise 1. Outputs are (square², pixels, F)."""
        K, _, C, F = self.shape = weights.shape
        gap = (square - 1) * window.stride
        span = K + gap
        self.window = Window(span, square * window.stride, window.before, window.after)
        if gap:
            weights = np.concatenate([weights, np.zeros((K, gap, C, F), weights.dtype)], axis=1)
        self.matrix = weights.reshape(-1, F)[: (K * span - gap) * C]
        self.square, self.stride = square, window.stride
        self.dmatrix: Array | None = None

    def expand(self, x: Array, allocate: Allocate) -> Array:
        """The patches, one to a row."""
        window, (N, H, W, C) = self.window, x.shape
        if window == Window(1, 1):
            return x.reshape(-1, C)
        before, extra, span = window.before, window.before + window.after, window.size
        padded = scratch("a", (N, H + extra, W + extra, C), x.dtype)
        padded[:, :before] = padded[:, before + H :] = 0
        padded[:, :, :before] = padded[:, :, before + W :] = 0
        padded[:, before : before + H, before : before + W] = x
        patches = allocate((N, window.positions(H), window.positions(W), span, span * C), x.dtype)
        image, row, pixel, _ = padded.strides
        strides = image, row * window.stride, pixel * window.stride, row
        lines = np.ndarray(patches.shape[:-1], runs(patches).dtype, padded, strides=strides)
        for line in range(span):
            runs(patches)[..., line] = lines[..., line]
        return patches.reshape(-1, span * span * C)

    def stretches(self, patches: Array) -> Array:
        """A view (square, square, pixels, length) of what each output reads."""
        across = self.stride * self.shape[2] * patches.itemsize
        shape = self.square, self.square, len(patches), len(self.matrix)
        strides = across * self.window.size, across, patches[0].nbytes, patches.itemsize
        return np.ndarray(shape, patches.dtype, patches, strides=strides)

    def forward(self, x: Array, patches: Array, y: Array) -> None:
        stretches = self.stretches(patches)
        np.matmul(stretches, self.matrix, out=y.reshape(*stretches.shape[:3], -1))

    def backward(self, x: Array, patches: Array, dy: Array, dx: Array | None) -> None:
        stretches = self.stretches(patches)
        dy = dy.reshape(*stretches.shape[:3], -1)
        if self.square == 1:
            dmatrix = patches.T @ dy[0, 0]
        else:  # with few filters, BLAS is quicker this way round
            dmatrix = (dy.swapaxes(2, 3) @ stretches).sum(axis=(0, 1)).T
        self.dmatrix = dmatrix if self.dmatrix is None else self.dmatrix + dmatrix
        if dx is None:
            return
        if self.window == Window(1, 1):
            np.matmul(dy[0, 0], self.matrix.T, out=dx.reshape(patches.shape))
            return
        if self.square == 1:
            dpatches = dy[0, 0] @ self.matrix.T
        else:
            dpatches = np.zeros_like(patches)
            for plane in np.ndindex(2, 2):  # one at a time, since they overlap
                self.stretches(dpatches)[plane] += dy[plane] @ self.matrix.T
        (N, H, W, C), window = x.shape, self.window
        shape = N, window.positions(H), window.positions(W), window.size, window.size, C
        dx[...] = window.scatter(dpatches.reshape(shape), x.shape)

    def weight_gradient(self) -> Array:
        """The sum over every call of `backward`."""
        assert self.dmatrix is not None
        K, _, C, F = self.shape
        if self.square == 1:
            return self.dmatrix.reshape(self.shape)
        rows = np.zeros((K * self.window.size * C, F), self.dmatrix.dtype)
        rows[: len(self.dmatrix)] = self.dmatrix
        return rows.reshape(K, -1, C, F)[:, :K].copy()
