"""Swapping a network's plain layers for faster ones that give the same numbers."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tinyyolo.backend import Array
from tinyyolo.fast.block import FusedBlock
from tinyyolo.fast.pooling import RunningMaxPool
from tinyyolo.fast.spread import cores_taken_from_blas
from tinyyolo.layers import BatchNorm, Convolution, Layer, LeakyReLU, MaxPool, Route
from tinyyolo.network import Network


class Skip(Layer):
    """Holds the place of a layer that was fused into another, so that routes still count right."""

    def forward(self, x: Array, train: bool = False) -> Array:
        return x

    def backward(self, dy: Array) -> Array:
        return dy


def accelerate(network: Network, device: str, needs_dx: bool = False) -> Network:
    """A faster network that reads the parameters of `network` and writes their gradients.

    Only our own layers are replaced: a subclass, or one with a method patched, runs as written.
    """
    fused_block, lone_pool = _replacements(device)
    layers: list[Layer | Route] = []
    while len(layers) < len(network.layers):
        layer = network.layers[len(layers)]
        if _is(layer, Convolution):
            convolution, norm, activation, pool = _fusable(network, len(layers))
            block = fused_block(convolution, norm, activation, pool, needs_dx or bool(layers))
            layers += [Skip() for part in (norm, activation, pool) if part] + [block]
        elif isinstance(layer, MaxPool) and _is(layer, MaxPool):
            layers.append(lone_pool(layer))
        else:
            layers.append(layer)
    return Network(layers)


def fast_forward(network: Network, x: Array, device: str) -> Array:
    """The same as `network.forward(x)`."""
    route = accelerate(network, device)
    if any(map(_may_want_blas_threads, route.layers)):
        return route.forward(x)
    with cores_taken_from_blas():
        return route.forward(x)


def training_precision(device: str) -> AbstractContextManager[None]:
    """Inside this, a GPU's matrix products trade digits that training does not miss for speed."""
    if device == "cpu":
        return nullcontext()
    from tinyyolo.fast.cuda.precision import tf32

    return tf32()


def _replacements(device: str) -> tuple[Callable[..., Layer], Callable[[MaxPool], Layer]]:
    if device == "cpu":
        return FusedBlock, lambda pool: RunningMaxPool(pool.window)
    from tinyyolo.fast.cuda.block import kernel_block, kernel_pool

    return kernel_block, kernel_pool


def _fusable(network: Network, index: int) -> list[Any]:
    """The convolution at `index`, then the batch norm, activation and pool after it, or None."""
    parts: list[Any] = [network.layers[index]]
    routed = network.routed()
    for kind in BatchNorm, LeakyReLU, MaxPool:
        after = network.layers[index + 1] if index + 1 < len(network.layers) else None
        fits = index not in routed and _is(after, kind) and _suits(after, parts[0])
        parts.append(after if fits else None)
        index += fits
    return parts


def _suits(layer: object, convolution: Convolution) -> bool:
    if isinstance(layer, BatchNorm):
        return convolution.biases is None
    if isinstance(layer, LeakyReLU):
        return 0 <= layer.slope <= 1
    return isinstance(layer, MaxPool) and layer.window == MaxPool(2, 2).window


def _may_want_blas_threads(layer: object) -> bool:
    """A convolution that was not fused, or any layer of a reader's, cannot use ours."""
    return isinstance(layer, Convolution) or not type(layer).__module__.startswith("tinyyolo.")


def _is(layer: object, kind: type) -> bool:
    return type(layer) is kind and not {"forward", "backward"} & vars(layer).keys()
