"""Small networks for the fast routes to be tried on."""

from tinyyolo.layers import BatchNorm, Convolution, LeakyReLU, MaxPool
from tinyyolo.network import Network


def block(channels, filters, size=3, stride=1, padding=None, norm=True, slope=0.1, pool=True):
    layers = [Convolution(channels, filters, size, stride, padding, bias=not norm, seed=0)]
    layers += [BatchNorm(filters)] if norm else []
    layers += [LeakyReLU(slope)] if slope is not None else []
    return layers + ([MaxPool()] if pool else [])


def scrambled(layers, rng):
    """Nothing is left at 0 or 1, where a mistake could hide. Half the scales are negative."""
    network = Network(layers)
    for name, parameter in network.parameters().items():
        if not name.endswith("weights"):
            values = rng.normal(size=parameter.value.shape)
            parameter.value = abs(values) + 0.1 if name.endswith("variance") else values
    return network
