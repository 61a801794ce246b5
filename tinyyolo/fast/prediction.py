"""A fused block when it only predicts, which can keep every core busy even on one image.

Batch norm's statistics are fixed by now, so the work can be cut anywhere. Each thread reads the
whole of what is not cut, so we cut whichever is larger: the images, or the weights.
"""

import itertools
import math
from functools import partial

import numpy as np

from tinyyolo.backend import Array
from tinyyolo.fast.buffers import Allocate, scratch
from tinyyolo.fast.direct import Direct
from tinyyolo.fast.parts import images_per_chunk, leak, pooled, repeated, suits_winograd
from tinyyolo.fast.spread import cut, spare_cores, spread
from tinyyolo.fast.winograd import Winograd
from tinyyolo.layers import BatchNorm, Convolution, LeakyReLU, MaxPool

THREAD_COST = 4_000_000  # the multiplications that take as long as waking a thread, and its Python
LARGE_WEIGHTS = 5 * 2**20  # bytes. Transformed for 4×4 tiles, these would be too large to keep
ALL = slice(0, None)


class Prediction:
    """One pass of one block over the images x."""

    def __init__(
        self,
        x: Array,
        convolution: Convolution,
        norm: BatchNorm | None,
        activation: LeakyReLU | None,
        pool: MaxPool | None,
    ) -> None:
        self.x, self.convolution, self.activation, self.pool = x, convolution, activation, pool
        self.window, self.weights = convolution.window, convolution.weights.value
        OH, OW = (self.window.positions(side) for side in x.shape[1:3])
        F, self.pixels = self.weights.shape[-1], OH * OW
        self.square = 2 if pool and OH % 2 == 0 and OW % 2 == 0 else 1
        self.shape = len(x), OH // self.square, OW // self.square, F

        gain, shift = None, convolution.biases.value if convolution.biases else np.zeros(F, x.dtype)
        if norm:
            gain = norm.scales.value / np.sqrt(norm.rolling_variance.value + norm.epsilon)
            shift = norm.biases.value - gain * norm.rolling_mean.value
            if self.square == 2:  # a negative gain reverses the order, so it precedes the pool
                self.weights, gain = self.weights * gain, None
        self.gain = None if gain is None else repeated(gain, self.shape[2])
        self.shift = repeated(shift, self.shape[2])
        self.tile, self.remembers = self.choose_tile()

    def choose_tile(self) -> tuple[int | None, bool]:
        """Winograd's tile, if any pays, and whether to remember the transformed weights.

        A larger tile multiplies less but has more weights to read, so it needs more pixels to
        serve. These limits are about where the times cross.
        """
        pixels, is_large = len(self.x) * self.pixels, self.weights.nbytes > LARGE_WEIGHTS
        if pixels < 100 or not suits_winograd(self.window, self.x.shape[-1]):
            return None, False
        if pixels < (700 if is_large else 250):
            return 2, True
        return 4, not is_large

    def run(self) -> Array:
        N, H, W, F = self.shape
        y = np.empty((N, H, W * F), self.x.dtype)
        # Only one thread runs Python at a time, so n threads take work / n + n * THREAD_COST.
        worthwhile = math.isqrt(N * self.pixels * self.weights.size // THREAD_COST)
        threads = max(1, min(spare_cores.get(), worthwhile))
        if self.weights.size > self.x.size:
            self.finish(self.convolve_in_parts(threads), y)
        else:
            spread(partial(self.make_band, y), self.bands(threads))
        y = y.reshape(self.shape)
        return self.pool.forward(y) if self.pool and self.square == 1 else y

    def bands(self, threads: int) -> list[tuple[slice, slice]]:
        """The output as (images, rows), in pieces that come out even among the threads."""
        (N, H, _, _), window = self.shape, self.window
        chunks = math.ceil(N / images_per_chunk(self.weights, self.pixels))
        is_centred = window.before == window.after == (window.size - 1) / 2
        images = cut(N, threads * math.ceil(chunks / threads))
        return list(itertools.product(images, cut(H, max(1, threads // N) if is_centred else 1)))

    def make_band(self, y: Array, band: tuple[slice, slice]) -> None:
        """A band's edges are padded as if they were the image's, so make spare rows to drop."""
        images, rows = band
        step = self.window.stride * self.square  # input rows to an output row
        spare = math.ceil(self.window.before / step)
        first, last = max(rows.start - spare, 0), rows.stop + spare
        x = self.x[images, first * step : last * step if last < self.shape[1] else None]
        planes = self.convolve(x, ALL, ALL, partial(scratch, "planes"))
        self.finish(planes[:, :, rows.start - first : rows.stop - first], y[images, rows])

    def convolve_in_parts(self, threads: int) -> Array:
        """The planes, with each thread reading only a part of the weights."""
        _, _, C, F = self.weights.shape
        convolve = partial(self.convolve, self.x, allocate=np.empty)
        if self.tile:
            # A convolution is a sum over channels. Cut there, the tiles' transform is shared too.
            first, *others = spread(lambda channels: convolve(channels, ALL), cut(C, threads))
            return sum(others, start=first)
        return np.concatenate(spread(partial(convolve, ALL), cut(F, threads)), axis=-1)

    def convolve(self, x: Array, channels: slice, filters: slice, allocate: Allocate) -> Array:
        """The planes (square², N, H, W, F)."""
        x, weights = np.ascontiguousarray(x[..., channels]), self.weights[:, :, channels, filters]
        kernel: Direct | Winograd
        if self.tile:
            kernel = Winograd(weights, self.square, self.tile)
            if self.remembers:
                kernel.remember_filters(self.convolution, channels.start)
        else:
            kernel = Direct(weights, self.window, self.square)
        H, W = (self.window.positions(side) // self.square for side in x.shape[1:3])
        count, F = self.square**2, weights.shape[-1]
        planes = allocate((count, len(x), H, W, F), x.dtype)
        kernel.forward(x, kernel.expand(x, partial(scratch, "b")), planes.reshape(count, -1, F))
        return planes

    def finish(self, planes: Array, y: Array) -> None:
        """Pool, normalise and activate, into y (N, H, W * F)."""
        planes = planes.reshape(-1, *y.shape)
        z = pooled(planes, out=y) if self.square == 2 else planes[0]
        if self.gain is not None:
            z *= self.gain
        np.add(z, self.shift, out=y)
        if self.activation:
            leak(y, self.activation.slope)
