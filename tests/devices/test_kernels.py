"""Each kernel against the plain code. tests/fast/test_route.py checks them as whole blocks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.fast.blocks import block, scrambled
from tests.fast.test_route import assert_same, results
from tinyyolo.backend import to_host
from tinyyolo.fast.route import accelerate
from tinyyolo.gradcheck import check_layer
from tinyyolo.layers import MaxPool, Parameter
from tinyyolo.layers.windows import Window
from tinyyolo.network import Network
from tinyyolo.training.optimizers import SGD, Adam

WINDOWS = [Window(3, 1, 1, 1), Window(3, 2, 1, 1), Window(4, 3, 2, 2), Window(1, 2), Window(1, 1)]


@pytest.fixture
def cuda(cupy):
    from tinyyolo.fast import cuda
    from tinyyolo.fast.cuda import block, convolution, kernel, sums, update  # noqa: F401

    return cuda


@given(window=st.sampled_from(WINDOWS), shape=st.tuples(*[st.integers(1, 9)] * 4))
def test_gather_and_scatter(cupy, cuda, window, shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape)
    patches = window.gather(x)
    assert_array_equal(to_host(cuda.convolution.gather(window, cupy.asarray(x))), patches)
    dpatches = rng.normal(size=patches.shape)
    dx = cuda.convolution.scatter(window, cupy.asarray(dpatches), shape)
    assert_allclose(to_host(dx), window.scatter(dpatches, shape), atol=1e-12)


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (1000, 3), (333, 17), (5, 2**17 + 1)])
def test_channel_sums(cupy, cuda, rng, shape):
    a, b = rng.normal(size=(2, *shape)).astype(np.float32)
    sums = cuda.sums.channel_sums(cupy.asarray(a), cupy.asarray(b))
    a = a.astype(float)
    assert_allclose(to_host(sums), [a.sum(axis=0), (a * b).sum(axis=0)], atol=1e-10)


def test_a_pool_passes_nan_on_so_that_divergence_shows(cupy):
    x = np.arange(16.0).reshape(4, 2, 2, 1)
    x.reshape(4, 4)[np.diag_indices(4)] = np.nan  # in each place of the window in turn
    y = accelerate(Network([MaxPool()]), "cuda").forward(cupy.asarray(x))
    assert np.isnan(to_host(y)).all()


def test_weights_that_are_not_contiguous(cupy, rng):
    network = scrambled(block(3, 4), rng)
    network.layers[0].weights.value = np.asfortranarray(network.layers[0].weights.value)
    assert_same(network, np.asfortranarray(rng.normal(size=(2, 5, 6, 3))), "cuda")


def test_the_kernels_pass_a_gradient_check(cupy, rng):
    network = scrambled(block(2, 3), rng).to("cuda", np.float64)
    route = accelerate(network, "cuda", needs_dx=True)
    assert check_layer(route, cupy.asarray(rng.normal(size=(2, 3, 4, 2))))["input"] < 1e-6


def test_the_order_of_the_threads_changes_no_bit(cuda, rng, monkeypatch):
    """As it would if one thread read or overwrote what another writes."""
    network = scrambled([*block(3, 5), MaxPool(2, 1)], rng)
    x = rng.normal(size=(3, 9, 10, 3))
    forwards = results(network, x, "cuda", np.float64, fast=True)
    for module in cuda.block, cuda.convolution, cuda.sums:
        for name, kernel in list(vars(module).items()):
            if isinstance(kernel, cuda.kernel.Kernel):
                body = "i = threads - 1 - i;" + kernel.body
                monkeypatch.setattr(
                    module, name, type(kernel)(kernel.name, kernel.parameters, body)
                )
    for name, array in results(network, x, "cuda", np.float64, fast=True).items():
        assert_array_equal(array, forwards[name], name)


class MySGD(SGD):
    def direction(self, gradient, *averages):
        return gradient * 2


@pytest.mark.parametrize("kind", [SGD, Adam, MySGD])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
def test_the_optimisers(cupy, cuda, kind, dtype, tolerance):
    def trained(xp, step):
        rng = np.random.default_rng(0)
        parameters = [
            Parameter(xp.asarray(rng.normal(size=(3, 4)), dtype).T, decays=True),
            Parameter(xp.asarray(rng.normal(size=5), dtype), rate_scale=0.3),
        ]
        optimizer = kind(parameters, momentum=0.8, decay=0.1)
        for rate in 0.1, 0.3, 0.2:
            for parameter in parameters:
                parameter.grad = xp.asarray(rng.normal(size=parameter.value.shape), dtype)
            step(optimizer, rate)
        arrays = [p.value for p in parameters] + [a for each in optimizer.averages for a in each]
        return np.concatenate([to_host(array).ravel() for array in arrays])

    assert_allclose(trained(cupy, cuda.update.kernel_step), trained(np, kind.step), atol=tolerance)


def test_a_launch_checks_its_arguments(cupy, cuda):
    scale = cuda.kernel.Kernel("scale", "const T* x, T* y, T factor", "y[i] = factor * x[i];")
    x, y = cupy.arange(600, dtype=np.float32), cupy.zeros(300, np.float32)
    scale(299, x[::2], y, 0.5)
    assert_array_equal(to_host(y), [*range(299), 0])
    with pytest.raises(TypeError, match="float64 for float"):
        scale(300, x, y.astype(float), 0.5)
    with pytest.raises(TypeError, match="contiguous"):
        scale(300, y, x[::2], 0.5)
    # A view that long takes no memory.
    with pytest.raises(MemoryError, match="more than a kernel can index"):
        scale(300, cupy.broadcast_to(x[0], (2**31,)), y, 0.5)
    assert cuda.kernel.MOST_VALUES + 2 * cuda.sums.MOST_THREADS < 2**31
