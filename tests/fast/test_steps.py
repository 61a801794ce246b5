"""Whole training steps come out the same on either route, and on any number of threads."""

import weakref

import numpy as np
import pytest

from tinyyolo import Model, UserError
from tinyyolo.data.toy import ToySet
from tinyyolo.fast.update import update_in_slices
from tinyyolo.gradcheck import relative_error
from tinyyolo.layers import Parameter
from tinyyolo.loading import cfg_of
from tinyyolo.training.optimizers import SGD, Adam
from tinyyolo.training.trainer import Trainer


def after_ten_steps(name, plain, threads, monkeypatch):
    monkeypatch.setattr("tinyyolo.fast.threads.cores", lambda: threads)
    cfg = cfg_of(name)
    cfg.net.set(width=64, height=64, batch=6, subdivisions=3, burn_in=0)
    if name == "v1":
        cfg.head.set(side=2)
        cfg.body[-1].set(output=2 * 2 * 20)
    model = Model(cfg).to("cpu", plain)
    model.network.to("cpu", np.float64)
    trainer = Trainer(model, ToySet())
    assert trainer.workers.count == threads
    for _ in range(10):
        trainer.step()
    return {name: each.value for name, each in model.network.parameters().items()}


@pytest.mark.parametrize("name", ["v2", pytest.param("v1", marks=pytest.mark.slow)])
def test_ten_steps_give_the_same_weights_and_statistics(name, monkeypatch):
    expected = after_ten_steps(name, True, 1, monkeypatch)
    for threads in 1, 2, 3:
        for key, value in after_ten_steps(name, False, threads, monkeypatch).items():
            assert relative_error(value, expected[key]) < 1e-9, (key, threads)


def test_images_loaded_early_are_loaded_once_and_fail_in_their_own_step(monkeypatch):
    monkeypatch.setattr("tinyyolo.fast.threads.cores", lambda: 2)
    asked = []

    class Spoiled(ToySet):
        def sample(self, index, longest=None):
            asked.append(index)
            if index == 11:  # the last image of the third step
                raise UserError("spoiled")
            return super().sample(index)

    cfg = cfg_of("v2")
    cfg.net.set(width=64, height=64, batch=4, subdivisions=2)
    trainer = Trainer(Model(cfg), Spoiled())
    trainer.step()
    trainer.step()
    assert sorted(asked) == [*range(8), 10, 11]
    assert not trainer.loaded_early
    with pytest.raises(UserError, match="spoiled"):
        trainer.step()


def test_a_step_keeps_no_gradients_but_its_own():
    cfg = cfg_of("v2")
    cfg.net.set(width=64, height=64, batch=2, subdivisions=2)
    trainer = Trainer(Model(cfg), ToySet())
    trainer.step()
    gradients = [weakref.ref(parameter.grad) for parameter in trainer.optimizer.parameters]
    alive, load = [], trainer.load

    def watched(index):
        alive.extend(gradient() is not None for gradient in gradients)
        return load(index)

    trainer.load = watched
    trainer.step()
    assert set(alive) == {False}


@pytest.mark.parametrize("kind", [SGD, Adam])
def test_an_update_in_slices_is_the_same_update(kind, monkeypatch):
    monkeypatch.setattr("tinyyolo.fast.update.SLICE", 7)
    results = []
    for step in kind.step, update_in_slices:
        rng = np.random.default_rng(0)
        values = rng.normal(size=(9, 11)), rng.normal(size=(9, 11)).T, rng.normal(size=3)
        optimizer = kind([Parameter(value, decays=True) for value in values], decay=0.1)
        for _ in range(3):
            for parameter in optimizer.parameters:
                parameter.grad = rng.normal(size=parameter.value.shape)
            step(optimizer, 0.1)
        results.append(np.concatenate([value.ravel() for value in values]))
    np.testing.assert_array_equal(*results)
