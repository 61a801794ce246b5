# %% [markdown]
# # 13 · Your own data
#
# From a folder of photos to a detector: labels, input size, stride and anchors, and what to do when
# the loss falls but nothing is detected.
#
# The toy set never had a wrong label, and the network was designed around it. With your own photos
# neither is true, and that is where most first attempts fail: not in the mathematics, but in a file
# that says something other than what you meant. This chapter goes once through the whole job.
#
# So that it runs anywhere, its "photos" are drawn: coins and dice on a table. Every command works
# the same on yours. It trains two small models, and takes well under a minute.

# %%
import contextlib
import csv
import io
import os
import tempfile
from pathlib import Path

import numpy as np

from chapters.page import figure, panels, show, table
from chapters.sketch import outline, picture
from chapters.tabletop import take_photos
from tinyyolo import load
from tinyyolo.cli import main
from tinyyolo.data.resize import fit
from tinyyolo.data.sources import open_split
from tinyyolo.evaluation.evaluate import evaluate
from tinyyolo.evaluation.survey import collisions
from tinyyolo.loading import cfg_of
from tinyyolo.model import DEFAULT_CONF, Model
from tinyyolo.plots.pictures import prediction_sheet
from tinyyolo.training.adapt import set_classes, suit_stride

scratch = tempfile.TemporaryDirectory()
home = Path(scratch.name).resolve()


def tinyyolo(command, quiet=False):
    """Run a command in the scratch folder, and print what a terminal would show."""
    output = io.StringIO()
    with (
        contextlib.chdir(home),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(io.StringIO() if quiet else output),
    ):
        main(command.split())
    print(f"$ tinyyolo {command}\n" + output.getvalue().replace(f"{home}{os.sep}", ""))


# %% [markdown]
# ## A folder of photos
#
# Take photos like those that the detector will meet: the same camera, distance, light and clutter.
# Then draw the boxes in any labelling tool that saves Pascal VOC, YOLO txt or COCO JSON. The
# [datasets page](../docs/datasets.md) has the layouts. The simplest is a text file beside each
# image, with one line for each object: its class, then $(x, y, w, h)$ as in chapter 01.

# %%
take_photos(home / "photos", count=100)
for name in "classes.txt", "IMG_0000.txt":
    print(f"{name}:\n{(home / 'photos' / name).read_text()}")

# %% [markdown]
# Three rules for labelling follow straight from the loss.
#
# - **Label every object, in every photo.** The no-object term teaches each cell without a label to
#   say "nothing here". A coin that you skip is not left out: it is taught as background.
# - **Draw boxes the same way every time.** The box term is a squared error, so the network learns
#   the average of your habits, and can be no tighter than they are.
# - **Add a few photos of nothing**, with whatever could be mistaken for your objects. They need
#   only an empty label file.
#
# ## Check before you train
#
# Let us make three mistakes that people really make: pixels in place of fractions, classes counted
# from 1, and a spreadsheet's decimal commas.

# %%
spoilt = home / "photos" / "IMG_0007.txt"
sound = spoilt.read_text()
spoilt.write_text("0 240 180 70 70\n2 0.5 0.5 0.2 0.2\n1 0,25 0,5 0,2 0,2\n")
tinyyolo("check photos")
spoilt.write_text(sound)

# %% [markdown]
# Those are the lucky mistakes, which a program can see. The unlucky ones are valid numbers with the
# wrong meaning. Here is one photo with its labels read rightly, and then in two wrong ways. A
# network would train on any of the three without complaint.

# %% tags=["drawing"]
photos = open_split(home / "photos")
sample = max((photos[index] for index in range(10)), key=lambda each: len(each.labels.truths))
x, y, w, h, _ = sample.labels.truths.T
readings = {
    "Right": (x, y, w, h),
    "The corner written as the centre": (x - w / 2, y - h / 2, w, h),
    "Labelled on the photo turned by 180°": (1 - x, 1 - y, w, h),
}
drawing, row = panels(3, size=(9, 2.6))
for axes, (title, boxes) in zip(row, readings.items(), strict=True):
    picture(axes, sample.image, title, aspect=3 / 4)
    for box in np.transpose(boxes):
        outline(axes, box, "lime")
figure(drawing, "misread", "One photo with right labels, shifted labels and turned labels")

# %% [markdown]
# The third is a trap set by phones. They store the pixels as the sensor saw them, with an EXIF tag
# that says which way is up, and labelling tools differ on whether they obey it. tinyyolo always
# does. Only your eyes can tell that the two agree, so `check` draws a sheet of samples. Look at it.
#
# The report also says that some photos *serve as val*. The folder has no splits, so each photo has
# one chance in five of being held out, by a hash of its name. If your photos come in bursts or from
# a video, make `train/` and `val/` folders yourself and keep each scene on one side. Near-copies on
# both sides give a score that means nothing.
#
# ## Input size and stride
#
# The network never sees your photo. It sees a shrunken copy, under a grid. So two questions
# decide what it can learn: is an object still recognisable at that **input size**, and does it get
# a cell of its own at that **stride**, the side of a cell in input pixels?

# %% tags=["drawing"]
CHOICES = [((64, 64), 32), ((128, 96), 32), ((128, 96), 16), ((320, 256), 32)]
drawing, row = panels(4, size=(9.6, 2.5))
for axes, (canvas, stride) in zip(row, CHOICES, strict=True):
    pixels, placement = fit(sample.image, canvas, "letterbox")
    title = f"{canvas[0]}×{canvas[1]}, stride {stride}"
    picture(axes, pixels, title, aspect=canvas[1] / canvas[0], interpolation="nearest")
    axes.vlines(np.arange(0, canvas[0], stride) / canvas[0], 0, 1, "white", linewidth=0.7)
    axes.hlines(np.arange(0, canvas[1], stride) / canvas[1], 0, 1, "white", linewidth=0.7)
    axes.plot(*placement.to_canvas(sample.labels.truths[:, :4])[:, :2].T, "o", c="lime", mec="k")
figure(drawing, "grids", "A photo at three input sizes, with the grid and its objects' centres")

# %% [markdown]
# Both can be worked out before training. A coin 75 pixels wide in a photo 480 wide, at an input 128
# wide, is $75 \times 128 / 480 = 20$ pixels. That is smaller than a 32-pixel cell, so two coins can
# fall in one cell. At stride 16, two coins that do not overlap hardly can. Over the whole set:

# %%
truths = np.concatenate([photos.labels(index).truths for index in range(len(photos))])
coin_width = np.median(truths[truths[:, 4] == 0, 2])
table(
    ["Input", "Stride", "A coin, in pixels", f"Of {len(truths)} boxes, in a taken cell", "Pixels"],
    [
        [f"{W}×{H}", stride, round(coin_width * W), collisions(photos, (W, H), stride), W * H]
        for (W, H), stride in CHOICES
    ],
)

# %% [markdown]
# The work grows with the number of pixels, so twice the side costs four times as much. Choose the
# smallest input at which *you* can still tell the classes apart, with the smallest objects a dozen
# pixels or more across, and pass it as `--imgsz`. If that input is huge, cut the photos into tiles.
#
# For the built-in v2, `train` then chooses the stride by this rule. Each pooling layer that it
# removes halves the stride, at the price of a smaller receptive field and slower last layers.

# %%
show(suit_stride)

# %% [markdown]
# ## Anchors
#
# `train` also runs chapter 09's k-means on your boxes. You need the command only to see how well
# the anchors fit, or to fill in a cfg of your own.

# %%
tinyyolo("anchors --data photos --imgsz 128 -k 3", quiet=True)

# %% [markdown]
# Mind the units. YOLOv2's anchors are in *cells*, so they change with the input size and with the
# stride. Later YOLOs give theirs in pixels; pasted into a v2 cfg, those are 16 or 32 times too big.
#
# ## The loss falls, but nothing is detected
#
# Now train. `--plain` keeps to the layers that you have read. On your own photos leave it out, and
# get chapter 15's faster route to the same numbers. First we train too briefly, on purpose:

# %%
TRAIN = "train --data photos --imgsz 128 --batch 8 --device cpu --plain"
tinyyolo(f"{TRAIN} --steps 20 --out brief", quiet=True)
tinyyolo("predict photos/IMG_0000.jpg --model brief/last.npz --device cpu --plain")

# %% [markdown]
# Nearly everyone meets this. Train for longer, and compare the two logs.

# %%
tinyyolo(f"{TRAIN} --steps 150 --out full", quiet=True)

# %% tags=["drawing"]
drawing, (losses, scores) = panels(2, size=(9, 3.2))
for run, colour in ("full", "C0"), ("brief", "C3"):
    rows = list(csv.DictReader((home / run / "results.csv").read_text().splitlines()))
    log = {key: [float(row[key]) for row in rows] for key in rows[0] if all(r[key] for r in rows)}
    losses.plot(log["step"], log["loss"], ".-", color=colour, label=run)
    scores.plot(log["step"], log["objectness"], ".-", color=colour, label=f"{run}: objectness")
    scores.plot(log["step"], log["iou"], ":", color=colour, label=f"{run}: IoU")
scores.axhline(DEFAULT_CONF, color="0.5", linewidth=1, label="predict's threshold")
losses.set(title="Loss", xlabel="step", ylim=(0, None))
scores.set(title="The boxes responsible for an object", xlabel="step", ylim=(0, 1))
losses.legend()
scores.legend(fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5))
figure(drawing, "curves", "Loss, objectness and IoU in a brief run and in a full one")

# %% [markdown]
# The loss falls in both, so it cannot tell you whether a detector works. Look at the right-hand
# chart. Nearly every box in an image is background, so objectness begins near zero everywhere, and
# has to climb where the objects are. And a score is objectness *times* a class probability, so it
# is lower still. Until that product passes the threshold, `predict` shows nothing, however well
# placed the boxes are. That is why it tells you the best score, and why `val` counts everything
# above 0.005:

# %%
held_out = open_split(home / "photos", "val")
models = {run: load(home / run / "last.npz", device="cpu", plain=True) for run in ("brief", "full")}
for run, model in models.items():
    best = max(scores.max() for _, scores in model.candidates([each.image for each in held_out]))
    print(f"{run}: best score {best:.2f}, mAP@0.5 {evaluate(model, held_out)['map50']:.2f}")

# %% [markdown]
# So read the other numbers on the progress bar, in this order. Its `iou` and `conf` are the IoU and
# the objectness of the chart above.
#
# | What you see | What it means | What to do |
# |---|---|---|
# | Some mAP, and `conf` is rising | It is only unsure | Train for longer, or lower `--conf` |
# | `iou` stays below 0.5 | The boxes cannot be learned | Look at `check`'s sheet and sizes |
# | Good `iou`, low `conf` | Objects pass for background | Label the missed ones; raise `--imgsz` |
# | Good on train, bad on val | It has memorised the photos | Take more, and vary them more |
# | Good on val, bad in use | Your photos were not typical | Label some of those that fail |
#
# When none of that explains it, make a folder of four photos, train with `--split all`, and measure
# on the same four. Any network can memorise four photos. If this one does not, the fault is in the
# labels, the input size or the learning rate, and more data will not help. `tinyyolo explain` draws
# the loss on one image, cell by cell.
#
# ## The detector

# %%
tinyyolo("val --model full/best.npz --data photos --device cpu --plain", quiet=True)

# %% tags=["drawing"]
figure(prediction_sheet(models["full"], held_out, 4), "found", "Detections on four held-out photos")

# %% [markdown]
# `val` left out the training photos by itself: a checkpoint remembers which files it learned from.
# But these images also chose `best.npz`, and they will guide your next change. For a figure to
# quote, keep a `test` folder that you look at once.
#
# mAP ranks models without a threshold, but an application needs one. `val` prints the threshold
# with the best F1, the harmonic mean of precision and recall. Go lower if a miss costs you more
# than a false alarm, and higher if it costs less. Its confusion matrix shows which you have.
#
# Drawn coins are far easier than real ones. On photos, expect to need a few hundred of them and the
# default number of steps.
#
# ## A single class
#
# With one class, the softmax has one input and always answers 1. Its delta is $1 - 1 = 0$, so it
# learns nothing, and the score is objectness alone. tinyyolo leaves that channel out:

# %%
for classes in 2, 1:
    cfg = cfg_of("v2")
    set_classes(cfg, classes)
    model = Model(cfg).to("cpu", plain=True)
    channels = model.forward(np.zeros((1, 32, 32, 3), np.uint8)).shape[-1]
    anchors = len(model.head.anchors)
    print(f"classes: {classes}, channels: {channels} = {anchors} anchors × {channels // anchors}")

# %% [markdown]
# That happens by itself when a dataset has one class, and the class loss then stays at zero, which
# is no fault. `--single-class` merges all classes into one. It suits counting, and it is a good
# diagnosis: if mAP jumps, your detector finds the objects but confuses their names.
#
# ## Exercises
#
# 1. **Turn the labels.** A photo was labelled lying on its side. Write `turn_clockwise`, which
#    turns its labels a quarter turn with it.
# 2. **Choose a stride.** Write `lost_boxes`, which counts the boxes that fall in a cell already
#    taken, and `coarsest_stride`, which uses it.
# 3. **Choose a threshold.** Write `threshold_for`: the lowest that still gives the precision that
#    your application needs.
#
# Then label fifty photos of something on your desk, and go through this chapter again.

# %% tags=["hidden"]
assert evaluate(models["full"], held_out)["map50"] > 0.7, "the full run must learn"
assert not models["brief"].predict(photos[0].image), "the brief run must find nothing"
scratch.cleanup()
