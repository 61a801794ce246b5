"""tinyyolo train"""

import logging
import os
from pathlib import Path
from typing import Any

import numpy as np

from tinyyolo.backend import choose_device
from tinyyolo.data.dataset import Dataset
from tinyyolo.data.sources import open_for_training
from tinyyolo.data.toy import TOY_NAMES
from tinyyolo.data.views import Crops, as_one_class, fingerprints
from tinyyolo.errors import UserError
from tinyyolo.files import PathLike, output_folder, replacing
from tinyyolo.model import Model
from tinyyolo.plots.pictures import prediction_sheet
from tinyyolo.training.checkpoint import load_checkpoint
from tinyyolo.training.ranks import launched
from tinyyolo.training.run import Run
from tinyyolo.training.setup import Settings, new_model
from tinyyolo.training.trainer import Trainer

RUN_FILES = ("last.npz", "best.npz", "results.csv", "model.cfg", "curves.png", "predictions.jpg")

log = logging.getLogger(__name__)


def train(
    model: PathLike | None = None,
    data: PathLike | None = None,
    *,
    out: PathLike | None = None,
    resume: bool = False,
    device: str = "auto",
    plain: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Train a model, by default tiny YOLOv2 on the toy set. `options` are those of `Settings`.

    Returns the run's folder, its two checkpoints, and the best validation figures.
    """
    if data is not None and data not in TOY_NAMES:
        data = os.path.abspath(data)  # noqa: PTH100 (to resume from any folder; links stay links)
    options |= {"model": model, "data": data}
    given = {name: _for_json(value) for name, value in options.items() if value is not None}
    settings = Settings(**given)
    ranks = launched()
    with ranks.together():
        device = choose_device(device, ranks.gpu)
        run = _resumed(given, out, device, plain) if resume else _new(settings, out, device, plain)
        if not ranks.leads:
            run.follow()
        return ranks.leaders(_lead(run) if ranks.leads else {})


def _lead(run: Run) -> dict[str, Any]:
    for name in RUN_FILES:
        for leftover in run.folder.glob(f"{name}.*.partial"):  # of a run killed while it wrote
            leftover.unlink()
    _announce(run)
    run.train()
    _draw(run)
    paths = {name: str(run.folder / f"{name}.npz") for name in ("best", "last")}
    return {
        "out": str(run.folder),
        **paths,
        "steps": run.trainer.steps_done,
        "val": run.best or None,
    }


def _for_json(value: Any) -> Any:
    """A path or a NumPy number as JSON can hold it."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value


def _announce(run: Run) -> None:
    model = run.trainer.model
    parameters = sum(parameter.value.size for parameter in model.network.learned())
    log.info(
        "%s: %d×%d input, %s parameters", run.settings["model"], *model.size, f"{parameters:,}"
    )
    log.info("training on %s by the %s route", model.device, "plain" if model.plain else "fast")
    log.info("%d steps of %d images, in %s", run.steps, run.trainer.recipe.batch, run.folder)
    if run.trainer.steps_done == run.steps:
        log.info("this run is already finished. To train on, give its best.npz as --model.")
    elif run.trainer.steps_done:
        log.info("resuming after step %d", run.trainer.steps_done)


def _new(settings: Settings, out: PathLike | None, device: str, plain: bool) -> Run:
    leads = launched().leads  # the other ranks never touch the folder
    if leads and out is not None:
        _require_no_run_in(Path(out))
    training, validation = _datasets(settings)
    model = new_model(settings, training).to(device, plain)
    trainer, validation = _trainer(model, training, validation, settings)
    folder = output_folder(out, "train") if leads else Path()
    return Run(trainer, validation, folder, vars(settings))


def _require_no_run_in(folder: Path) -> None:
    if taken := [name for name in RUN_FILES if (folder / name).exists()]:
        remedy = "Add --resume, or choose" if "last.npz" in taken else "Choose"
        raise UserError(f"{folder} already holds {taken[0]}. {remedy} another --out.")


def _resumed(given: dict[str, Any], out: PathLike | None, device: str, plain: bool) -> Run:
    last = Path(out, "last.npz") if out is not None else _latest_checkpoint()
    model, state = load_checkpoint(last)
    if state is None:
        raise UserError(f"{last} holds a model but no run. Start a new one with --model {last}.")
    settings = Settings(**state.facts["settings"])
    for name, value in given.items():
        if value != getattr(settings, name):
            raise UserError(
                f"the run in {last.parent} began with {name}={getattr(settings, name)}, and "
                f"--resume cannot change that. Name another run's folder with --out, or start a "
                f"new run from these weights with --model {last}."
            )
    training, validation = _datasets(settings)
    if training.names != model.names:
        raise UserError(f"the classes of {settings.data} have changed since {last} was saved")
    if added := fingerprints(training) - model.trained_on:
        log.warning("warning: %d training images are new since %s was saved", len(added), last)
        model.trained_on |= added
    trainer, validation = _trainer(model.to(device, plain), training, validation, settings)
    run = Run(trainer, validation, last.parent, vars(settings))
    run.restore(state)
    return run


def _latest_checkpoint() -> Path:
    if not (found := list(Path("runs").glob("train*/last.npz"))):
        raise UserError("there is no run to resume under runs/. Name its folder with --out.")
    return max(found, key=lambda path: path.stat().st_mtime)


def _datasets(settings: Settings) -> tuple[Dataset, Dataset | None]:
    training, validation = open_for_training(settings.data, settings.split, settings.seed)
    if validation is None:
        log.info("no validation images are left over, so best.npz will equal last.npz")
    if settings.single_class:
        return as_one_class(training), validation and as_one_class(validation)
    return training, validation


def _trainer(
    model: Model, training: Dataset, validation: Dataset | None, settings: Settings
) -> tuple[Trainer, Dataset | None]:
    if model.is_classifier:
        training, validation = Crops(training), validation and Crops(validation)
    return Trainer(model, training, settings.seed, settings.loss), validation


def _draw(run: Run) -> None:
    from tinyyolo.plots.charts import training_curves  # Matplotlib is slow to import

    with replacing(run.folder / "curves.png") as file:
        training_curves(run.rows).savefig(file, format="png", dpi=100)
    if not run.trainer.model.is_classifier:
        best, _ = load_checkpoint(run.folder / "best.npz")
        shown = run.validation or run.trainer.batches.dataset
        sheet = prediction_sheet(best.to("cpu", run.trainer.model.plain), shown)
        with replacing(run.folder / "predictions.jpg") as file:
            sheet.save(file, "JPEG", quality=90)
