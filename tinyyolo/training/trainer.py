"""One training step: forward and backward on each subdivision of a batch, then one update."""

import copy
import functools
import itertools
import operator
import queue
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass

import numpy as np

from tinyyolo.backend import Array, library_of
from tinyyolo.darknet.mirror import mirror_loss
from tinyyolo.data.batches import Batches
from tinyyolo.data.dataset import Dataset
from tinyyolo.data.resize import Size
from tinyyolo.errors import UserError
from tinyyolo.fast.route import accelerate, training_precision
from tinyyolo.fast.threads import Workers, cores
from tinyyolo.fast.update import update_in_slices
from tinyyolo.layers import BatchNorm, Dropout
from tinyyolo.model import Model
from tinyyolo.network import Network
from tinyyolo.training.ranks import Ranks, launched
from tinyyolo.training.recipe import Recipe, optimizer_of

LOSSES = ("vectorised", "mirror")


@dataclass
class Share:
    """What one subdivision adds to a step. A step's result is simply the sum of its shares."""

    arrays: list[Array]  # per parameter: a gradient, or a change to a rolling statistic
    report: dict[str, Array]  # the loss terms per image, and the head's progress figures

    def add(self, other: "Share") -> None:
        for total, array in zip(self.arrays, other.arrays, strict=True):
            total += array
        self.report = {name: self.report[name] + other.report[name] for name in self.report}

    def summed_over(self, ranks: Ranks) -> "Share":
        summed, count = ranks.sum([*self.arrays, *self.report.values()]), len(self.arrays)
        return Share(summed[:count], dict(zip(self.report, summed[count:], strict=True)))


class Trainer:
    def __init__(
        self, model: Model, dataset: Dataset, seed: int = 0, loss: str = "vectorised"
    ) -> None:
        if loss not in LOSSES:
            raise UserError(f"unknown loss {loss!r}: choose {' or '.join(LOSSES)}")
        self.model, self.seed = model, seed
        self.loss = mirror_loss if loss == "mirror" else type(model.head).loss
        self.recipe = Recipe.of(model.cfg)
        self.ranks = launched()
        self.subdivisions = self.ranks.share_of(self.recipe.subdivisions)  # those that run here
        stream = dataset, model.size, model.resize, self.recipe.augmentation, seed
        self.batches = Batches(*stream)
        self.loaded_early: dict[tuple[range, Size], tuple[Array, list[Array]]] = {}
        self.ahead = None
        if model.device == "cuda" and cores() > 1:
            from tinyyolo.fast.ahead import Ahead

            self.ahead = Ahead(functools.partial(Batches, *stream), cores() - 1)
        self.optimizer = optimizer_of(model.cfg, model.network.learned())
        self.workers = Workers(len(self.subdivisions) if model.device == "cpu" else 1)
        # Layers remember their last input, so each thread needs layers of its own.
        self.replicas: queue.SimpleQueue[tuple[Network, Network]] = queue.SimpleQueue()
        for _ in range(self.workers.count):
            replica = replica_of(model.network)
            self.replicas.put(
                (replica, replica if model.plain else accelerate(replica, model.device))
            )

    @property
    def steps_done(self) -> int:
        return self.optimizer.steps

    def step(self) -> dict[str, Array]:
        """Train on the next batch, and report its loss."""
        self.model.seen += self.recipe.batch  # Darknet counts a batch before it runs
        drop_gradients(self.model.network)
        try:
            total = self.run_batch()
        except MemoryError as error:  # CuPy's is one too
            raise self.out_of_memory(error) from None
        for parameter, array in zip(
            self.model.network.parameters().values(), total.arrays, strict=True
        ):
            if parameter.learned:
                parameter.grad = array
            else:
                parameter.value *= BatchNorm.momentum**self.recipe.subdivisions
                parameter.value += array
        self.update(self.recipe.schedule.rate(self.steps_done + 1))
        return total.report

    def update(self, rate: float) -> None:
        if self.model.plain:
            self.optimizer.step(rate)
        elif self.model.device == "cpu":
            update_in_slices(self.optimizer, rate)
        else:
            from tinyyolo.fast.cuda.update import kernel_step

            kernel_step(self.optimizer, rate)

    def run_batch(self) -> Share:
        with nullcontext() if self.model.plain else training_precision(self.model.device):
            shares = self.workers.map(self.run_subdivision, self.subdivisions)
            total = next(shares)
            for share in shares:  # always in order, so even the rounding ignores the thread count
                total.add(share)
        return total.summed_over(self.ranks)

    def run_subdivision(self, index: int) -> Share:
        batch, subdivisions = self.recipe.batch, self.recipe.subdivisions
        numbers, _ = self.images_of(self.steps_done, index)
        pixels, truths = self.load(index)

        network, route = self.replicas.get()
        try:
            reset(network, np.random.default_rng([self.seed, 4, numbers[0]]))
            raw = route.forward(self.model.scaled(pixels), train=True)
            loss = self.loss(self.model.head, raw, truths, self.model.seen)
            route.backward(loss.gradient / batch)
            # Were the subdivisions run in turn, each later one would fade this one's statistics.
            faded = BatchNorm.momentum ** (subdivisions - 1 - index)
            arrays = [
                p.grad if p.learned else faded * p.value for p in network.parameters().values()
            ]
            drop_gradients(network)
        finally:
            self.replicas.put((network, route))

        if self.workers.count > 1 and index % 2:
            self.load_early(index)
        terms = {name: term / batch for name, term in loss.terms.items()}
        progress = {name: value / subdivisions for name, value in loss.progress.items()}
        total = functools.reduce(operator.add, terms.values())
        return Share(arrays, {"loss": total} | terms | progress)

    def load(self, index: int) -> tuple[Array, list[Array]]:
        if self.ahead:
            return self.ahead.load(self.images_from(self.steps_done, index))
        job = self.images_of(self.steps_done, index)
        return self.loaded_early.pop(job, None) or self.batches.load(*job)

    def load_early(self, index: int) -> None:
        """Load the next step's images now, while other threads still compute.

        Loading holds the GIL, so threads that all began a step with it would only queue.
        """
        job = self.images_of(self.steps_done + 1, index)
        with suppress(Exception):  # if that step ever comes, it will meet the fault again
            self.loaded_early[job] = self.batches.load(*job)

    def images_of(self, steps_done: int, index: int) -> tuple[range, Size]:
        """Which of the run's images a subdivision trains on, and at what size."""
        count = self.recipe.batch // self.recipe.subdivisions
        first = steps_done * self.recipe.batch + index * count
        return range(first, first + count), self.recipe.size_at(steps_done + 1, self.seed)

    def images_from(self, steps_done: int, index: int) -> Iterator[tuple[range, Size]]:
        """The same, and then for every later subdivision that will run here."""
        for step in itertools.count(steps_done):
            for later in self.subdivisions:
                if (step, later) >= (steps_done, index):
                    yield self.images_of(step, later)

    def out_of_memory(self, error: MemoryError) -> UserError:
        batch, subdivisions = self.recipe.batch, self.recipe.subdivisions
        finer = [n for n in range(subdivisions + 1, batch + 1) if batch % n == 0]
        remedy = "Try a smaller --imgsz or --model."
        if finer:
            remedy = f"Try --subdivisions {finer[0]}, which keeps the batch, or a smaller --batch."
        return UserError(
            f"out of memory on {self.model.device}, with {batch // subdivisions} of the batch's "
            f"{batch} images at a time ({str(error).rstrip('.')}). {remedy}"
        )


def replica_of(network: Network) -> Network:
    """A copy with its own gradients and statistics, but the very same learned arrays."""
    shared = {id(parameter.value): parameter.value for parameter in network.learned()}
    return copy.deepcopy(network, shared)


def drop_gradients(network: Network) -> None:
    """Once used, they only take up as much memory again as the weights."""
    for parameter in network.learned():
        vars(parameter).pop("grad", None)


def reset(replica: Network, rng: np.random.Generator) -> None:
    """Start the statistics at zero, so that they end up holding just one subdivision's part."""
    for parameter in replica.parameters().values():
        if not parameter.learned:
            parameter.value = library_of(parameter.value).zeros_like(parameter.value)
    for layer in replica.layers:
        if isinstance(layer, Dropout):
            layer.rng = rng
