"""Convolution, batch norm, leaky ReLU and a 2×2 max pool as one layer.

Batch norm with a positive scale and leaky ReLU both keep values in order, so the pool can come
first and leave them a quarter of the work. The convolution writes four planes, one for each corner
of the pool's window, which makes the pool a maximum of whole arrays.
"""

from functools import partial

import numpy as np

from tinyyolo.backend import Array
from tinyyolo.fast.buffers import Buffers, scratch
from tinyyolo.fast.direct import Direct
from tinyyolo.fast.parts import (
    images_per_chunk,
    leak,
    pooled,
    repeated,
    row_winners,
    suits_winograd,
)
from tinyyolo.fast.prediction import Prediction
from tinyyolo.fast.tiles import tiling
from tinyyolo.fast.winograd import Winograd
from tinyyolo.layers import BatchNorm, Convolution, Layer, LeakyReLU, MaxPool

KEPT_BYTES = 5 * 2**20  # a larger input is expanded again for the backward pass, to save memory
FEW_CHANNELS = 4  # a large input of so few is even convolved again: that costs little
LEAST_WINOGRAD_TILES = 30
BOOL = np.dtype(bool)


class FusedBlock(Layer):
    """In training, its output lasts only until `backward`, which uses that memory again."""

    def __init__(
        self,
        convolution: Convolution,
        norm: BatchNorm | None,
        activation: LeakyReLU | None,
        pool: MaxPool | None,
        needs_dx: bool = True,
    ) -> None:
        self.convolution, self.norm = convolution, norm
        self.activation, self.pool = activation, pool
        self.needs_dx = needs_dx
        self.buffers = Buffers()

    def forward(self, x: Array, train: bool = False) -> Array:
        convolution, norm, dtype = self.convolution, self.norm, x.dtype
        if not train:
            return Prediction(x, convolution, norm, self.activation, self.pool).run()
        self.x = x = np.ascontiguousarray(x)
        weights, window = convolution.weights.value, convolution.window
        N, F = len(x), weights.shape[-1]
        OH, OW = (window.positions(side) for side in x.shape[1:3])
        # A scale of zero makes every value tie, so the order before it no longer picks the winner.
        self.pools_first = bool(
            self.pool and OH % 2 == 0 and OW % 2 == 0 and (not norm or norm.scales.value.all())
        )
        square = 2 if self.pools_first else 1
        shape = (N, OH // square, OW // square * F)
        # A negative scale reverses the order. Negating it and its filter changes no result.
        self.signs = np.ones(F, dtype)
        if self.pools_first and norm and (norm.scales.value < 0).any():
            self.signs = np.sign(norm.scales.value).astype(dtype)
            weights = weights * self.signs
        weights = weights.astype(dtype, copy=False)
        step = images_per_chunk(weights, OH * OW)
        self.chunks = [slice(start, start + step) for start in range(0, N, step)]
        self.kernel = self.choose_kernel(weights, square, x[:step].shape)

        self.largest = self.buffers.get("largest", shape, dtype)
        self.keeps_input = x.nbytes <= KEPT_BYTES
        is_cheap = self.pools_first and x.shape[-1] <= FEW_CHANNELS
        self.keeps_planes = self.keeps_input or not is_cheap
        self.expanded: list[Array] = []
        self.planes: list[Array] = []
        sums = np.zeros((2, F))
        for index, chunk in enumerate(self.chunks):
            planes = largest = self.largest[chunk]
            if self.pools_first:
                name = f"planes{index if self.keeps_planes else 0}"
                planes = self.buffers.get(name, (4, *largest.shape), dtype)
            self.planes.append(planes)
            self.expanded.append(self.expand(index))
            self.convolve(index, self.expanded[index])
            if norm:
                sums += _sums(planes, planes, F)
            if self.pools_first:
                pooled(planes, out=largest)

        self.count = N * OH * OW
        self.gain, shift = self.affine(sums)
        self.y = self.buffers.get("y", shape, dtype)
        gain, shift = self.wide(self.gain), self.wide(shift)
        for chunk in self.chunks:
            y = np.multiply(self.largest[chunk], gain, out=self.y[chunk])
            y += shift
            if self.activation:
                leak(y, self.activation.slope)
        y = self.y.reshape(N, shape[1], -1, F)
        return self.pool.forward(y, train) if self.pool and not self.pools_first else y

    def expand(self, index: int) -> Array:
        """A chunk's input, as the kernel's patches or tiles."""
        get, name = (self.buffers.get, f"x{index}") if self.keeps_input else (scratch, "b")
        return self.kernel.expand(self.x[self.chunks[index]], partial(get, name))

    def convolve(self, index: int, expanded: Array) -> Array:
        planes, count = self.planes[index], 4 if self.pools_first else 1
        x = self.x[self.chunks[index]]
        self.kernel.forward(x, expanded, planes.reshape(count, -1, len(self.signs)))
        return planes

    def choose_kernel(
        self, weights: Array, square: int, shape: tuple[int, ...]
    ) -> Direct | Winograd:
        """Winograd's method pays only if each transformed weight serves enough tiles."""
        (N, H, W, C), window = shape, self.convolution.window
        if suits_winograd(window, C) and tiling(N, H, W, square, 4).count >= LEAST_WINOGRAD_TILES:
            return Winograd(weights, square, tile=4)
        return Direct(weights, window, square)

    def affine(self, sums: Array) -> tuple[Array, Array]:
        """The gain and shift (F,) that batch norm, or a bias, comes to."""
        norm, biases = self.norm, self.convolution.biases
        if not norm:
            return self.signs, biases.value if biases else 0 * self.signs
        self.mean, variance = self.statistics(sums)
        self.deviation = np.sqrt(variance + norm.epsilon)
        gain = self.signs * norm.scales.value / self.deviation
        return gain, norm.biases.value - gain * self.mean

    def statistics(self, sums: Array) -> tuple[Array, Array]:
        assert self.norm
        mean, square = sums / self.count
        removed = np.zeros_like(self.signs)
        if (mean**2 > 0.98 * square).any():  # square - mean² would be mostly rounding error
            removed = mean.astype(removed.dtype)
            if not self.keeps_planes:
                indices = range(len(self.chunks))
                self.planes = [self.convolve(i, self.expand(i)).copy() for i in indices]
                self.keeps_planes = True
            for array in [*self.planes, self.largest] if self.pools_first else self.planes:
                array -= self.wide(removed)
            mean, square = np.sum([_sums(p, p, len(mean)) for p in self.planes], 0) / self.count
        variance = np.maximum(square - mean**2, 0)
        self.norm.remember(self.signs * (removed + mean), variance)
        return mean, variance

    def backward(self, dy: Array) -> Array:
        norm, dtype, F = self.norm, dy.dtype, len(self.signs)
        if self.pool and not self.pools_first:
            dy = self.pool.backward(dy)
        dy = dy.reshape(self.y.shape)
        if np.may_share_memory(dy, self.y):
            dy = dy.copy()
        dlargest = self.y if self.activation else dy.copy()  # the later layers are done with y
        sums = np.zeros((2, F))
        for chunk in self.chunks:
            dz = dlargest[chunk]
            if self.activation:
                np.greater(dz, 0, out=dz)
                dz *= 1 - self.activation.slope
                dz += self.activation.slope
                dz *= dy[chunk]
            sums += _sums(dz, self.largest[chunk], F)

        dshift, dgain = sums
        if norm:
            dscales = (dgain - self.mean * dshift) / self.deviation
            norm.biases.grad, norm.scales.grad = (
                dshift.astype(dtype),
                (self.signs * dscales).astype(dtype),
            )
            # Through the statistics, every value gets a gradient: a straight line in that value.
            slope = -self.gain * dscales / (self.deviation * self.count)
            intercept = self.wide(-self.gain * dshift / self.count - slope * self.mean)
            slope, gain = self.wide(slope), self.wide(self.gain)
        elif self.convolution.biases:
            self.convolution.biases.grad = dshift.astype(dtype)

        dx = np.empty_like(self.x) if self.needs_dx else None
        for index, chunk in enumerate(self.chunks):
            expanded = self.expanded[index] if self.keeps_input else self.expand(index)
            planes = self.planes[index] if self.keeps_planes else self.convolve(index, expanded)
            choices = _choices(planes) if self.pools_first else None
            dz, dplanes = dlargest[chunk], planes
            if norm:
                dz *= gain
                dplanes *= slope
                dplanes += intercept
            else:
                dplanes[...] = 0
            if choices is None:
                dplanes += dz
            else:
                _add_to_winners(dplanes, dz, choices)
            dplanes = dplanes.reshape(4 if self.pools_first else 1, -1, F)
            self.kernel.backward(
                self.x[chunk], expanded, dplanes, None if dx is None else dx[chunk]
            )
        gradient = self.kernel.weight_gradient()
        self.convolution.weights.grad = (
            gradient * self.signs if (self.signs < 0).any() else gradient
        )
        del self.kernel  # it holds the gradient too, which would then outlive its use
        return np.empty(0) if dx is None else dx

    def wide(self, vector: Array) -> Array:
        return repeated(vector.astype(self.x.dtype), self.largest.shape[-1] // len(vector))


def _sums(a: Array, b: Array, channels: int) -> Array:
    """For each channel, the sum of `a` and the sum of a * b, as float64 (2, channels)."""
    a, b = a.reshape(-1, a.shape[-1]), b.reshape(-1, b.shape[-1])
    rows = np.empty((2, a.shape[1]), a.dtype)
    np.matmul(np.ones(len(a), a.dtype), a, out=rows[0])
    np.einsum("ij,ij->j", a, b, out=rows[1])
    return (np.ones(a.shape[1] // channels, a.dtype) @ rows.reshape(2, -1, channels)).astype(float)


def _choices(planes: Array) -> Array:
    """For each of the knockout's three matches, whether the second won. The first wins a tie."""
    choices, (top, bottom) = scratch("choices", planes[:3].shape, BOOL), row_winners(planes)
    np.greater(planes[1::2], planes[::2], out=choices[:2])
    np.greater(bottom, top, out=choices[2])
    return choices


def _add_to_winners(dplanes: Array, dlargest: Array, choices: Array) -> None:
    drows, dright = scratch("a", (2, 2, *dlargest.shape), dlargest.dtype)
    np.multiply(dlargest, choices[2], out=drows[1])
    np.subtract(dlargest, drows[1], out=drows[0])
    np.multiply(drows, choices[:2], out=dright)
    drows -= dright
    dplanes[::2] += drows
    dplanes[1::2] += dright
