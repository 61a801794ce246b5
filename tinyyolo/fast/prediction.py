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
from tinyyolo.fast.remembered import Remembered, remembered
from tinyyolo.fast.spread import cut, spare_cores, spread
from tinyyolo.fast.winograd import Winograd
from tinyyolo.layers import BatchNorm, Convolution, LeakyReLU, MaxPool

THREAD_COST = 4_000_000  # each thread's overhead takes about as long as this many multiplications
# A larger tile multiplies less but has more weights to read, so it pays only on more pixels.
LEAST_PIXELS_FOR_TILE_2 = 100
LEAST_PIXELS_FOR_TILE_4 = 250
# For tiles of 4, transformed weights are 4 times the size. Large ones are made anew each time.
LARGE_WEIGHTS = 5 * 2**20  # bytes
LEAST_PIXELS_TO_TRANSFORM_ANEW = 700
ALL = slice(None)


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
            if self.square == 2:  # a negative gain reverses the order, so apply it before the pool
                self.weights, gain = self.weights * gain, None
        self.weights = self.weights.astype(x.dtype, copy=False)
        self.gain = None if gain is None else repeated(gain, self.shape[2])
        self.shift = repeated(shift, self.shape[2])
        self.tile, self.remembered = self.choose_tile()

    def choose_tile(self) -> tuple[int | None, Remembered | None]:
        """Winograd's tile, if any pays, and the weights transformed for it, if they are kept."""
        pixels, is_large = len(self.x) * self.pixels, self.weights.nbytes > LARGE_WEIGHTS
        if pixels < LEAST_PIXELS_FOR_TILE_2 or not suits_winograd(self.window, self.x.shape[-1]):
            return None, None
        if is_large and pixels >= LEAST_PIXELS_TO_TRANSFORM_ANEW:
            return 4, None
        tile = 2 if is_large or pixels < LEAST_PIXELS_FOR_TILE_4 else 4
        return tile, remembered(self.convolution, self.weights, tile)

    def run(self) -> Array:
        N, H, W, F = self.shape
        y = np.empty((N, H, W * F), self.x.dtype)
        # Only one thread runs Python at a time, so n threads take work / n + n * THREAD_COST.
        # That is least at n = √(work / THREAD_COST).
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
        # Only a centred window makes a band's size simply its input's, divided by the stride.
        is_centred = window.before == window.after == (window.size - 1) / 2
        images = cut(N, threads * math.ceil(chunks / threads))
        return list(itertools.product(images, cut(H, max(1, threads // N) if is_centred else 1)))

    def make_band(self, y: Array, band: tuple[slice, slice]) -> None:
        """A band's edges get padded like the image's, so make extra rows and drop them."""
        images, rows = band
        step = self.window.stride * self.square  # input rows to an output row
        extra = math.ceil(self.window.before / step)
        first, last = max(rows.start - extra, 0), rows.stop + extra
        stop = last * step if last < self.shape[1] else None  # the image may end in part of a step
        x = self.x[images, first * step : stop]
        planes = self.convolve(x, ALL, ALL, partial(scratch, "planes"))
        self.finish(planes[:, :, rows.start - first : rows.stop - first], y[images, rows])

    def convolve_in_parts(self, threads: int) -> Array:
        """The planes, with each thread reading only a part of the weights."""
        _, _, C, F = self.weights.shape
        convolve = partial(self.convolve, self.x, allocate=np.empty)
        if self.tile:
            # A convolution is a sum over channels. Cut there, each input is transformed just once.
            first, *others = spread(lambda channels: convolve(channels, ALL), cut(C, threads))
            return sum(others, start=first)
        # For im2col, a cut by filters is the one that needs no copy of the weights.
        return np.concatenate(spread(partial(convolve, ALL), cut(F, threads)), axis=-1)

    def convolve(self, x: Array, channels: slice, filters: slice, allocate: Allocate) -> Array:
        """The planes (square², N, H, W, F)."""
        x, weights = np.ascontiguousarray(x[..., channels]), self.weights[:, :, channels, filters]
        kernel: Direct | Winograd
        if self.tile:
            kernel = Winograd(weights, self.square, self.tile)
            if self.remembered:
                self.remembered.lend_to(kernel, channels)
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
