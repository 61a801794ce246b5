"""A model is all that predicting needs: a network, its head, the class names and how to resize."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from PIL import Image

from tinyyolo.backend import Array, to_device, to_host
from tinyyolo.boxes import Detections, area, clip, select, to_corners
from tinyyolo.darknet.build import build
from tinyyolo.darknet.cfg import Cfg
from tinyyolo.data.images import ImageLike, image_name, open_image
from tinyyolo.data.resize import RESIZE_MODES, Placement, fit
from tinyyolo.errors import UserError
from tinyyolo.fast.route import fast_forward
from tinyyolo.heads import DetectorHead
from tinyyolo.layers.base import Seed
from tinyyolo.network import Network

DEFAULT_CONF = 0.25
DEFAULT_IOU = 0.45


class Model:
    def __init__(
        self,
        cfg: Cfg,
        names: Sequence[str] | None = None,
        resize: str | None = None,
        seed: Seed = 0,
    ) -> None:
        """A model with random weights."""
        self.cfg = cfg
        self.blocks, self.head = build(cfg, seed)
        self.network = Network([layer for block in self.blocks for layer in block.layers])
        self.size = cfg.net.integer("width", 0), cfg.net.integer("height", 0)
        self.seen = 0  # images trained on
        self.trained_on: set[int] = set()  # the fingerprints of those that were files
        self.device = "cpu"
        self.plain = False  # True runs the teaching layers even where a faster route exists
        numbers = [str(label) for label in range(max(self.head.classes, 1))]
        self.describe_as(numbers if names is None else names, resize or default_resize(cfg))

    def describe_as(self, names: Sequence[str], resize: str) -> None:
        """Set the class names, and how images are fitted to the input."""
        if len(names) != (classes := max(self.head.classes, 1)):
            raise self.cfg.head.error(
                f"the model has {classes} classes, but there are {len(names)} class names. "
                f"To train on those, set classes={len(names)}.",
                "classes",
            )
        if resize not in RESIZE_MODES:
            raise UserError(f"unknown resize {resize!r}: choose {' or '.join(RESIZE_MODES)}")
        self.names, self.resize = list(names), resize

    @property
    def is_classifier(self) -> bool:
        return not isinstance(self.head, DetectorHead)

    def to(self, device: str, plain: bool = False) -> Self:
        self.network.to(device)
        self.device, self.plain = device, plain
        return self

    def summary(self) -> str:
        width, height = self.size
        return self.network.summary((height, width, 3))

    def fit(self, image: Image.Image) -> tuple[Array, Placement]:
        """The bytes that the network sees, resized as they were in its training."""
        return fit(image, self.size, self.resize, self.cfg.net.flag("antialias", default=True))

    def scaled(self, pixels: Array) -> Array:
        """Bytes become the network's input, 0 to 1, once on its device: they travel lighter."""
        dtype = self.network.learned()[0].value.dtype
        return to_device(pixels, self.device) * dtype.type(1 / 255)

    def forward(self, pixels: Array) -> Array:
        """The network's raw output for (N, H, W, 3) bytes."""
        x = self.scaled(pixels)
        return self.network.forward(x) if self.plain else fast_forward(self.network, x, self.device)

    def candidates(self, images: Sequence[Image.Image]) -> list[tuple[Array, Array]]:
        """For each image, every box (P, 4) in that image's fractions, and its scores (P, C)."""
        if not isinstance(self.head, DetectorHead):
            raise UserError("this model is a classifier: it has no boxes to predict")
        fitted = [self.fit(image) for image in images]
        raw = self.forward(np.stack([pixels for pixels, _ in fitted]))
        boxes, scores = self.head.decode(to_host(raw))
        return [(place.to_image(boxes[n]), scores[n]) for n, (_, place) in enumerate(fitted)]

    def detect(
        self, images: Sequence[Image.Image], conf: float = DEFAULT_CONF, iou: float = DEFAULT_IOU
    ) -> list[Detections]:
        """The boxes that score above `conf` and survive NMS at `iou`, clipped to their image."""
        for name, value in ("conf", conf), ("iou", iou):
            if not 0 <= value <= 1:
                raise UserError(f"{name} must be between 0 and 1, not {value:g}")
        results = []
        for boxes, scores in self.candidates(images):
            visible = area(clip(boxes)) > 0  # a box can lie wholly in the letterbox's border
            found = select(boxes[visible], scores[visible], conf, iou)
            results.append(Detections(clip(found.boxes), found.scores, found.classes))
        return results

    def predict(
        self, image: ImageLike, conf: float = DEFAULT_CONF, iou: float = DEFAULT_IOU
    ) -> list[dict[str, Any]]:
        """Detect objects in a file, a Pillow image or an RGB array.

        Each result is {image, class, name, score, box}, the box as [x1, y1, x2, y2] in pixels.
        """
        opened = open_image(image)
        return self.records(self.detect([opened], conf, iou)[0], opened.size, image_name(image))

    def records(
        self, found: Detections, size: tuple[int, int], name: str | None
    ) -> list[dict[str, Any]]:
        corners = to_corners(found.boxes.astype(float)).clip(0, 1) * (*size, *size)
        return [
            {
                "image": name,
                "class": int(label),
                "name": self.names[label],
                "score": round(float(score), 5),
                "box": box.round(2).tolist(),
            }
            for box, score, label in zip(corners, found.scores, found.classes, strict=True)
        ]


def default_resize(cfg: Cfg) -> str:
    """Darknet letterboxes for YOLOv2 and stretches for YOLOv1."""
    return "letterbox" if cfg.net.flag("letter_box", cfg.head.kind == "region") else "stretch"
