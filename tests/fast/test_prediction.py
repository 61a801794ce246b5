"""However a prediction is cut up among threads, it gives the plain layers' numbers."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinyyolo
from tests.fast.blocks import block, scrambled
from tinyyolo.fast import remembered
from tinyyolo.fast.prediction import Prediction
from tinyyolo.fast.route import accelerate, fast_forward
from tinyyolo.fast.threads import cores
from tinyyolo.fast.winograd import Winograd
from tinyyolo.gradcheck import relative_error
from tinyyolo.layers import Convolution

WINDOWS = [(3, 1, 1)] * 4 + [
    (1, 1, 0),
    (3, 2, 1),
    (5, 1, 2),
    (7, 2, 3),
    (1, 2, 0),
    (4, 3, 2),
    (3, 1, 0),
]


def error_on(threads, network, x):
    network.to("cpu", np.float64)
    with (
        patch("tinyyolo.fast.spread.cores", lambda: threads),
        patch("tinyyolo.fast.prediction.THREAD_COST", 1),
    ):
        return relative_error(fast_forward(network, x, "cpu"), network.forward(x))


@settings(max_examples=300)
@given(
    threads=st.sampled_from([1, 2, 3, 4, 7, 16]),
    shape=st.tuples(st.sampled_from([1, 1, 2, 3, 5]), st.integers(7, 44), st.integers(7, 32)),
    channels=st.sampled_from([3, 8, 33]),
    filters=st.sampled_from([1, 5, 90]),
    window=st.sampled_from(WINDOWS),
    norm=st.booleans(),
    slope=st.sampled_from([0.1, None]),
    pool=st.booleans(),
)
def test_any_block_on_any_number_of_threads(
    threads, shape, channels, filters, window, norm, slope, pool
):
    rng = np.random.default_rng(0)
    network = scrambled(block(channels, filters, *window, norm, slope, pool), rng)
    assert error_on(threads, network, rng.normal(size=(*shape, channels))) < 1e-11


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize(("side", "filters"), [(13, 4), (13, 40), (14, 40), (24, 90), (48, 4)])
def test_a_prediction_follows_every_change_in_place(rng, threads, side, filters):
    network = scrambled(block(24, filters, pool=side % 2 == 0), rng).to("cpu", np.float64)
    x = rng.normal(size=(1, side, side, 24))
    for parameter in network.parameters().values():
        for place in 0, -1:
            assert error_on(threads, network, x) < 1e-12
            parameter.value.flat[place] += 1e-6
    assert error_on(threads, network, x) < 1e-12


@pytest.mark.parametrize("shape", [(1, 20, 20), (1, 28, 28), (2, 60, 60)])
def test_weights_too_large_to_remember(rng, monkeypatch, shape):
    monkeypatch.setattr("tinyyolo.fast.prediction.LARGE_WEIGHTS", 0)
    monkeypatch.setattr("tinyyolo.fast.winograd.BLOCK_BYTES", 100_000)
    assert error_on(2, scrambled(block(16, 91), rng), rng.normal(size=(*shape, 16))) < 1e-12


def test_one_network_on_changing_sizes_and_threads(rng):
    network = scrambled(block(24, 90), rng)
    for threads, side in (1, 14), (2, 14), (3, 14), (2, 24), (2, 48), (1, 14):
        assert error_on(threads, network, rng.normal(size=(1, side, side, 24))) < 1e-12


def test_a_weight_that_moves_to_another_filter_is_noticed(rng):
    network, x = scrambled(block(8, 9, pool=False), rng), rng.normal(size=(1, 20, 20, 8))
    for place, value in (0, 6), (3, 3), (8, 2), (1, 2):
        network.layers[0].weights.value[...] = 0
        network.layers[0].weights.value[1, 1, 0, place] = value
        assert error_on(1, network, x) < 1e-12


def test_weights_are_transformed_once_and_kept_once_however_they_are_cut(rng):
    network, x = scrambled(block(32, 90), rng), rng.normal(size=(1, 16, 16, 32))
    error_on(2, network, x)
    with patch.object(Winograd, "parts", autospec=True, side_effect=Winograd.parts) as parts:
        error_on(2, network, x)
    assert [call.args[1] for call in parts.call_args_list] == [90, 90]  # none is over the channels
    for threads in 1, 3, 7:
        error_on(threads, network, x)
    assert len(remembered._by_layer[network.layers[0]]) == 1


@pytest.mark.parametrize("readers_own", [False, True])
def test_a_model_uses_our_threads_unless_a_readers_layer_needs_those_of_blas(readers_own):
    class MyConvolution(Convolution): ...

    model, threads, convolve = tinyyolo.load("v2", device="cpu"), set(), Prediction.convolve
    if readers_own:
        model.network.layers[0].__class__ = MyConvolution

    def watched(*arguments, **more):
        threads.add(threading.current_thread())
        return convolve(*arguments, **more)

    with (
        patch("tinyyolo.fast.spread.cores", lambda: 2),
        patch.object(Prediction, "convolve", watched),
    ):
        model.forward(np.zeros((2, 224, 224, 3), np.uint8))
    assert (len(threads) == 1) == readers_own


def test_an_output_outlasts_the_next_prediction(rng):
    route = accelerate(scrambled(block(8, 4), rng), "cpu")
    first = route.forward(rng.normal(size=(1, 24, 24, 8)))
    kept = first.copy()
    route.forward(rng.normal(size=(1, 24, 24, 8)))
    np.testing.assert_array_equal(first, kept)


def test_a_programs_own_threads_may_share_a_model(rng):
    model, before = tinyyolo.load("v2", device="cpu"), cores()
    images = rng.integers(0, 256, (12, 1, 224, 224, 3), np.uint8)
    with ThreadPoolExecutor(3) as threads:
        theirs, mine = threads.map(model.forward, images), list(map(model.forward, images))
    expected = model.to("cpu", plain=True).forward(images[:, 0])
    for found in list(theirs), mine:
        assert relative_error(np.concatenate(found), expected) < 1e-4
    assert cores() == before


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_can_predict(rng):
    network, x = scrambled(block(8, 4), rng), rng.normal(size=(1, 24, 24, 8))

    def predict():
        assert error_on(2, network, x) < 1e-12

    predict()
    child = multiprocessing.get_context("fork").Process(target=predict, daemon=True)
    child.start()
    child.join(20)
    assert child.exitcode == 0
