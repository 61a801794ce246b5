"""Every fast route must give the plain layers' numbers."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fast.blocks import block, scrambled
from tinyyolo.backend import to_device, to_host
from tinyyolo.fast.route import accelerate
from tinyyolo.gradcheck import relative_error
from tinyyolo.layers import Convolution, LeakyReLU, MaxPool, Reorg, Route
from tinyyolo.network import Network


def results(network, x, device, dtype, fast):
    network = copy.deepcopy(network).to(device, dtype)
    route = accelerate(network, device, needs_dx=True) if fast else network
    x = to_device(x.astype(dtype), device)
    found = {"prediction": route.forward(x).copy(), "y": route.forward(x, train=True).copy()}
    dy = np.random.default_rng(1).normal(size=found["y"].shape).astype(dtype)
    found["dx"] = route.backward(to_device(dy, device))
    for name, parameter in network.parameters().items():
        found[name] = parameter.grad if parameter.learned else parameter.value
    assert all(array.dtype == dtype for array in found.values())
    return {name: to_host(array) for name, array in found.items()}


def assert_same(network, x, device, dtype=np.float64, tolerance=1e-9):
    expected = results(network, x, device, np.float64, fast=False)
    for name, array in results(network, x, device, dtype, fast=True).items():
        assert relative_error(array, expected[name]) < tolerance, name


@given(
    shape=st.tuples(st.integers(2, 6), st.integers(7, 22), st.integers(7, 22)),
    channels=st.sampled_from([3, 8, 17]),
    window=st.sampled_from(
        [(3, 1, 1)] * 4 + [(1, 1, 0), (3, 2, 1), (1, 2, 0), (4, 3, 2), (3, 1, 0)]
    ),
    norm=st.booleans(),
    slope=st.sampled_from([0.1, 0.0, None]),
    pool=st.booleans(),
)
def test_any_block_on_any_size(device, shape, channels, window, norm, slope, pool):
    rng = np.random.default_rng(0)
    network = scrambled(block(channels, 5, *window, norm, slope, pool), rng)
    assert_same(network, rng.normal(size=(*shape, channels)), device)


@pytest.mark.parametrize("shape", [(8, 13, 13), (3, 16, 20), (4, 14, 10), (5, 26, 26)])
def test_images_and_weights_taken_a_part_at_a_time(device, rng, monkeypatch, shape):
    monkeypatch.setattr("tinyyolo.fast.parts.CHUNK_BYTES", 1)
    monkeypatch.setattr("tinyyolo.fast.winograd.BLOCK_BYTES", 10_000)
    monkeypatch.setattr("tinyyolo.fast.winograd.LANES", 2)
    assert_same(scrambled(block(16, 11), rng), rng.normal(size=(*shape, 16)), device)


@pytest.mark.parametrize("norm", [False, True])
@pytest.mark.parametrize(("channels", "mean"), [(3, 0), (3, 100), (16, 0)])
def test_an_input_too_large_to_keep_expanded(device, rng, monkeypatch, channels, mean, norm):
    monkeypatch.setattr("tinyyolo.fast.parts.CHUNK_BYTES", 1)
    monkeypatch.setattr("tinyyolo.fast.block.KEPT_BYTES", 0)
    network = scrambled(block(channels, 5, padding=0 if mean else 1, norm=norm), rng)
    assert_same(network, mean + rng.normal(size=(3, 24, 22, channels)), device)


@pytest.mark.parametrize("pool", [MaxPool(2, 1), MaxPool(3, 2), MaxPool(2, 2)])
def test_ties_go_to_the_first(device, rng, pool):
    x = rng.integers(0, 2, (2, 6, 8, 3)).astype(float)
    assert_same(Network([pool]), x, device)
    network = scrambled([*block(3, 4, size=1, pool=False), pool], rng)
    network.layers[0].weights.value = rng.integers(-2, 3, (1, 1, 3, 4)).astype(float)
    assert_same(network, x, device)


def test_the_output_itself_can_be_the_gradient(rng):
    network, x = scrambled(block(8, 4), rng).to("cpu", np.float64), rng.normal(size=(2, 8, 8, 8))
    routes = network, accelerate(network, "cpu", needs_dx=True)
    expected, found = (route.backward(route.forward(x, train=True)) for route in routes)
    assert relative_error(found, expected) < 1e-9


@pytest.mark.parametrize("name", ["0.weights", "1.scales", "1.biases", "1.rolling_variance"])
def test_one_parameter_in_float64(rng, name):
    network, x = scrambled(block(8, 4), rng).to("cpu"), rng.random((2, 16, 16, 8), np.float32)
    parameter = network.parameters()[name]
    parameter.value = parameter.value.astype(np.float64)  # as NumPy makes arrays by default
    route = accelerate(network, "cpu", needs_dx=True)
    assert relative_error(route.forward(x), network.forward(x)) < 1e-4
    expected, found = (each.backward(each.forward(x, train=True)) for each in (network, route))
    assert relative_error(found, expected) < 1e-3


def test_a_scale_of_zero(device, rng):
    network = scrambled(block(8, 4), rng)
    network.layers[1].scales.value[1] = 0
    assert_same(network, rng.normal(size=(4, 12, 12, 8)), device)


@pytest.mark.parametrize("pool", [False, True])
def test_float32_survives_a_large_mean(device, rng, pool):
    # With a mean 1,000 times the spread, mean(x²) - mean(x)² in float32 is off by a tenth.
    network = scrambled(block(8, 4, size=1, slope=None, pool=pool), rng)
    x = 1000 + rng.normal(size=(2, 8, 8, 8))
    expected = results(network, x, device, np.float64, fast=False)
    found = results(network, x, device, np.float32, fast=True)
    for name in "y", "dx", "1.scales", "1.rolling_variance":
        assert relative_error(found[name], expected[name]) < 1e-3, name


def test_float32_rounding_stays_small(device, rng):
    network = scrambled(block(32, 16, slope=None, pool=False), rng)
    assert_same(network, rng.normal(size=(4, 13, 13, 32)), device, np.float32, tolerance=2e-5)


def test_a_route_still_gets_the_output_before_a_pool(device, rng):
    layers = [*block(3, 8), *block(8, 8, pool=False), Route(2), Reorg(), Route(-1, 6)]
    network = scrambled([*layers, *block(40, 4, pool=False)], rng)
    assert_same(network, rng.normal(size=(3, 24, 24, 3)), device)


def test_a_readers_own_layer_is_never_swapped_out(device):
    class MyConvolution(Convolution): ...

    class MyActivation(LeakyReLU): ...

    patched = MaxPool()
    patched.forward = lambda x, train=False: x
    own = [MyConvolution(3, 4), MyActivation(), patched]
    fast = accelerate(Network([own[0], Convolution(4, 4), *own[1:]]).to(device), device)
    assert [layer for layer in fast.layers if layer in own] == own
