"""What a fused block does in training and in prediction alike."""

import numpy as np

from tinyyolo.backend import Array
from tinyyolo.fast.buffers import scratch
from tinyyolo.layers.windows import Window

CHUNK_BYTES = 2 * 2**20  # of convolution output to work on at a time, so that it stays in cache
LEAST_WINOGRAD_CHANNELS = 8


def suits_winograd(window: Window, channels: int) -> bool:
    return window == Window(3, 1, 1, 1) and channels >= LEAST_WINOGRAD_CHANNELS


def images_per_chunk(weights: Array, pixels: int) -> int:
    """Few enough for the cache, unless reading the weights again would cost more."""
    image_bytes = pixels * weights.shape[-1] * weights.itemsize
    return max(1, max(CHUNK_BYTES, 8 * weights.nbytes) // image_bytes)


def row_winners(planes: Array) -> Array:
    """The pool is a knockout: left against right in each row, and then top against bottom."""
    return np.maximum(planes[::2], planes[1::2], out=scratch("a", planes[::2].shape, planes.dtype))


def pooled(planes: Array, out: Array) -> Array:
    top, bottom = row_winners(planes)
    return np.maximum(top, bottom, out=out)


def leak(y: Array, slope: float) -> None:
    """Leaky ReLU in place, for a slope from 0 to 1."""
    np.maximum(y, np.multiply(y, slope, out=scratch("a", y.shape, y.dtype)), out=y)


def repeated(vector: Array, pixels: int) -> Array:
    """A per-channel vector for a whole image row, since NumPy is slow on short inner loops."""
    return vector[None].repeat(pixels, axis=0).ravel()
