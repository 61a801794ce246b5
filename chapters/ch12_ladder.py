# %% [markdown]
# # 12 · From v1 to v2, measured
#
# Add one idea at a time, train three times, and see which ideas matter.
#
# We have met a dozen ideas, and each came with a good reason. But a good reason is not a result.
# The best-known table in the YOLOv2 paper starts from v1 and adds its ideas one by one, with the
# mAP after each. Such an experiment is called an *ablation*. Theirs needs ImageNet and days on a
# GPU. Ours needs a laptop and an hour.

# %%
import csv
import timeit
from functools import partial
from itertools import pairwise

import numpy as np

import tinyyolo
from ablation.rungs import ladder, passthrough
from ablation.scores import shares_a_cell
from chapters.page import ROOT, depends_on, figure, panels, show, table
from tinyyolo.boxes import shape_iou
from tinyyolo.data.toy import ToySet
from tinyyolo.evaluation.survey import collisions
from tinyyolo.plots.grid import draw_grid, draw_truths, show_image

# %% [markdown]
# ## The ladder
#
# Each **rung** is the one before it, with one change. The lowest is not chapter 07's model, but a
# barer one.
#
# | Rung | What changes | Chapter |
# |---|---|---|
# | `v1` | Our YOLOv1 without batch norm, and with a random FC layer | 07 |
# | `batch-norm` | Batch norm follows each convolution | 04 |
# | `pretrained` | The backbone starts from a classifier's | 11 |
# | `diagonal-start` | The FC layer starts as a 1 × 1 convolution | 07 |
# | `conv-head` | A real 1 × 1 convolution replaces it | 08 |
# | `hand-anchors` | The region loss, with five anchors picked by hand | 09, 10 |
# | `kmeans-anchors` | K-means picks the anchors | 09 |
# | `passthrough` | The 14 × 14 map is folded, and joins the 7 × 7 one | 11 |
# | `multi-scale` | It trains at sizes from 160 to 320, and is scored at 224 | 11 |
# | `larger-input` | The same weights are scored at 288 | 11 |
#
# Most of these are an edit to the cfg. This one, for instance, adds chapter 11's side road:

# %%
show(passthrough)

# %% [markdown]
# Three rules keep the comparison fair:
#
# - Every rung trains on 16,000 images, and for a given seed on the very same ones.
# - Every rung is scored on the same 1,000 test images, which no choice of ours has looked at.
# - Every rung is trained with three seeds. Otherwise we could not tell an idea from luck.
#
# This page reads the recorded results. [One command](../docs/ablation.md) makes them, and you can
# run any part of it:
#
# ```sh
# python -m ablation passthrough --seeds 0    # one rung, in a minute or two
# python -m ablation                          # all of them
# ```

# %%
path = ROOT / "assets" / "ablation.csv"
depends_on(path)
rows = sorted(csv.DictReader(path.read_text().splitlines()), key=lambda row: row["seed"])
rungs = list(ladder())


def by_seed(rung, column="map50"):
    return np.array([float(row[column]) for row in rows if row["rung"] == rung])


print("passthrough, by seed:", by_seed("passthrough"))

# %% [markdown]
# Here is the whole climb, beside the paper's. Each dot is one seed.

# %% tags=["drawing"]
paper = {
    "YOLOv1": 63.4,
    "batch norm": 65.8,
    "high-resolution classifier": 69.5,
    "convolutional head, anchors": 69.2,
    "Darknet-19": 69.6,
    "k-means, sigmoid centres": 74.4,
    "passthrough": 75.4,
    "multi-scale": 76.8,
    "larger input": 78.6,
}
drawing, (ours, theirs) = panels(2, size=(9.8, 4), width_ratios=[1.3, 1])
ours.barh(rungs, [by_seed(rung).mean() for rung in rungs], color="#a9cbe8")
for place, rung in enumerate(rungs):
    ours.plot(by_seed(rung), place + np.array([-0.22, 0, 0.22]), "k.", markersize=4)
    ours.text(by_seed(rung).max() + 0.02, place, f"{by_seed(rung).mean():.3f}", va="center")
bars = theirs.barh(list(paper), np.array(list(paper.values())) / 100, color="#ffd7a0")
theirs.bar_label(bars, fmt="%.3f", padding=4)
for axes, title in (ours, "Ours, on the toy set"), (theirs, "The paper's, on VOC 2007"):
    axes.set(title=title, xlabel="mAP@0.5", xlim=(0, 1.08))
    axes.invert_yaxis()
figure(drawing, "ladder", "mAP after each step from v1 to v2, on the toy set and in the paper")

# %% [markdown]
# The two ladders have different shapes, and the rest of this chapter is about why. One number hides
# a lot, so we recorded more. mAP@0.5:0.95 is chapter 07's COCO rule, which rewards tight boxes.
# Then comes mAP@0.5 by size: an object is small if its longer side is under 48 pixels, and large
# above 82. Recall counts the objects found at all, however low the score. The last column is that
# recall for objects that share a 7 × 7 cell with another.

# %% tags=["drawing"]
columns = {
    "map50_95": "mAP@0.5:0.95",
    "ap50_small": "Small",
    "ap50_medium": "Medium",
    "ap50_large": "Large",
    "recall": "Recall",
    "recall_shared_cell": "In a shared cell",
}
table(
    ["Rung", "mAP@0.5", "Lowest to highest seed", *columns.values()],
    [
        [
            f"`{rung}`",
            f"{by_seed(rung).mean():.3f}",
            f"{by_seed(rung).min():.3f} to {by_seed(rung).max():.3f}",
            *(f"{by_seed(rung, column).mean():.2f}" for column in columns),
        ]
        for rung in rungs
    ],
)

# %% [markdown]
# ## Is a step real?
#
# Two rungs with the same seed saw the same images, so compare them seed by seed. If one seed gains
# and another loses, we have learned nothing. Even three gains happen by luck one time in eight, so
# look at their size too. Seeds alone move a good detector here by about 0.01.


# %%
def gains(before, after):
    changes = by_seed(after) - by_seed(before)
    return ", ".join(f"{change:+.3f}" for change in changes)


steps = pairwise(rungs)
table(["Step", "Gain in mAP@0.5, by seed"], [(f"`{b}`", gains(a, b)) for a, b in steps])

# %% [markdown]
# ### Three rungs on the floor
#
# With a random FC layer, nothing works. Batch norm even seems to hurt, and pretraining only wins
# that back. Chapter 07 showed why: such a layer must learn each of the 49 cells separately, and
# there it reached only 0.29 after four times our budget. The paper's v1 scores 0.63, but it had
# ImageNet behind it, and trained on over a hundred times as many images as ours.
#
# So are batch norm and pretraining useless? We cannot tell from here. **An ablation measures an
# idea only in the place where it was tried**, and while one fault is this large it hides every
# other. Let's ask again higher up, by taking those two out of a detector that works:

# %%
removals = [("kmeans-anchors", "no-pretraining"), ("no-pretraining", "no-batch-norm")]
table(
    ["From", "To", "mAP@0.5", "Gain, by seed"],
    [(f"`{a}`", f"`{b}`", f"{by_seed(b).mean():.3f}", gains(a, b)) for a, b in removals],
)

# %% [markdown]
# Here both matter a great deal. In a short run, whatever speeds up learning shows up as accuracy.
# Two cautions, though. The pretrained detector has had more training in all, since its classifier's
# comes on top. And we chose the learning rate for a network with batch norm, so the one without
# might do better at another.
#
# ### Sharing is the big step
#
# The diagonal start and the convolutional head are one idea in two strengths: what is learned in
# one cell should serve all the others. Together they are most of our climb. The paper adds its
# convolutional head together with anchors, and gains no mAP by the two. It seems that with enough
# images, an FC layer does learn every cell.
#
# The next largest step is `hand-anchors`. It lifts the small objects most, and mAP@0.5:0.95 by more
# than mAP@0.5, so the boxes have become tighter. This rung brings the whole region loss at once,
# with anchors, sigmoid centres, log sizes and a softmax for each box, so we cannot say which of
# them deserves the credit.
#
# ### K-means does nothing here
#
# Chapter 09 measured anchors by how well they fit the boxes. Here are our two sets:

# %%
test = ToySet("toy", "test")
truths = [test.labels(index).truths for index in range(len(test))]
sizes = 7 * np.concatenate(truths)[:, 2:4]  # (T, 2), in cells
for rung in "hand-anchors", "kmeans-anchors":
    anchors = np.reshape(ladder()[rung].cfg.head.numbers("anchors"), (-1, 2))
    print(f"{rung:<15} mean IoU {shape_iou(sizes[:, None], anchors).max(axis=1).mean():.2f}")

# %% [markdown]
# The fit is better, and the mAP is not. An anchor is only a starting point, and toy boxes are easy
# to reach from any sensible one: they are never very thin, and their edges are plain to see. The
# paper's gain of almost five points at this step includes a second change, to sigmoid centres,
# which both of our rungs already have.
#
# Anchors did not rescue the objects that share a cell either: see the big table's last column. As
# chapter 09 warned, five anchors make room for five objects only if they have *different shapes*:

# %%
for name, per_cell in ("cell", None), ("cell and anchor", 32 * anchors):  # in pixels
    taken = collisions(test, (224, 224), 32, per_cell)
    print(f"{taken} of {len(sizes):,} objects find their {name} taken")

# %% [markdown]
# Toy objects may overlap only a little, so two that share a cell are mostly both small, and
# want the same small anchor. The case is also rare, so the network is seldom taught it. What helps
# is a grid line between them: the top rung's 9 × 9 grid nearly doubles their recall. Not all of
# that is fineness: we picked these objects for sharing a 7 × 7 cell, so any other grid parts some.
#
# ### Passthrough and multi-scale
#
# The passthrough gains a little with every seed, but less than seeds differ. The paper's gain is
# small too: one point. Fine features give a cell more detail, but the grid is as coarse as before.
#
# Multi-scale training *hurts* at 224, where in the paper it helps. The likely reason is that there
# it is also an augmentation, for photos that are each seen over a hundred times. Our images never
# repeat, so there is nothing to cure, and most of our short budget now goes on other sizes. What we
# get for it is a choice of sizes, and at 288 these weights beat every other rung.
#
# ## One piece of the loss at a time
#
# Chapters 06 and 10 gave a reason for every odd piece of the losses. Now we switch off six of them,
# one at a time: v1's in `conv-head`, and v2's in `kmeans-anchors`. A bar to the left means that the
# piece was helping. The last row switches something *on*: the focal loss that chapter 10 mentioned.

# %% tags=["drawing"]
switches = {
    "no-root": ("conv-head", "v1, without the square root"),
    "no-lambda-noobj": ("conv-head", "v1, with λ_noobj = 1"),
    "no-ignore": ("kmeans-anchors", "v2, ignoring no boxes"),
    "no-prior": ("kmeans-anchors", "v2, without the early prior"),
    "no-rescore": ("kmeans-anchors", "v2, without rescore"),
    "no-size-weight": ("kmeans-anchors", "v2, without 2 − wh"),
    "focal": ("kmeans-anchors", "v2, with the focal loss"),
}
measures = {"map50": "mAP@0.5", "map50_95": "mAP@0.5:0.95", "ap50_small": "small objects' mAP"}
drawing, row = panels(3, size=(9.8, 3.2), sharex=True, sharey=True)
for axes, (column, title) in zip(row, measures.items(), strict=True):
    for place, (rung, (base, label)) in enumerate(switches.items()):
        changes = by_seed(rung, column) - by_seed(base, column)
        axes.barh(label, changes.mean(), color="#a9cbe8")
        axes.plot(changes, place + np.array([-0.22, 0, 0.22]), "k.", markersize=4)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlabel(f"change in {title}")
row[0].invert_yaxis()
figure(drawing, "switches", "What each change to a loss does to three scores, with a dot per seed")

# %% [markdown]
# - **The root** earns its place, and just where chapter 06 said: on small objects.
# - **λ_noobj** helps too. Without it, the empty boxes pull harder against the few full ones.
# - **Ignoring** good boxes leaves mAP@0.5 as it is, and adds a little at the stricter IoUs.
# - **The early prior** does nothing for us, or slight harm. It pulls boxes towards their anchors,
#   but our head starts with small weights (`init=background`), so they are there already. And its
#   12,800 images are a moment in Darknet's run, but most of ours.
# - **Rescore**, which aims the objectness at the IoU, costs a little. A target of 1 is steady,
#   where the IoU moves as the box does, and that may be easier to learn in a short run. Rescore
#   should rank tight boxes above loose ones, and it does cost less at the stricter IoUs.
# - **`2 - w*h`** helps, but perhaps not for its stated reason. Most toy boxes cover under a tenth
#   of the image, which puts their factor between 1.9 and 2. Removing it mainly halves the weight
#   of the box term.
# - **The focal loss** leaves mAP@0.5 alone, and adds a little at the stricter IoUs. It was made for
#   detectors with a hundred thousand boxes to an image. We have 245, and the sigmoid's slope
#   already quiets them.
#
# No switch moves the mAP by more than a few hundredths. The losses are less delicate than their
# many constants suggest.
#
# ## Speed against accuracy
#
# The top rung needed no training. It is the multi-scale network, given a larger image. So one set
# of weights offers a whole curve, like the paper's in chapter 11. The times are from the machine
# that built this page.

# %% tags=["drawing"]
at_side = {
    160: "size-160",
    192: "size-192",
    224: "multi-scale",
    256: "size-256",
    288: "larger-input",
    320: "size-320",
}
model = tinyyolo.Model(ladder()["multi-scale"].cfg).to("cpu", plain=True)  # any weights will do
runs = [partial(model.forward, np.zeros((8, side, side, 3), np.uint8)) for side in at_side]
tries = [[timeit.timeit(run, number=1) for run in runs] for _ in range(10)]
times = 1000 * np.min(tries, axis=0) / 8

drawing, (speed, by_size) = panels(2, size=(9.6, 3.4), sharey=True)
scores = [by_seed(rung).mean() for rung in at_side.values()]
speed.plot(times, scores, "ko-")
for side, *point in zip(at_side, times, scores, strict=True):
    speed.annotate(side, point, (0, -15), textcoords="offset points", ha="center")
speed.set(xlabel="milliseconds for each image", ylabel="mAP@0.5", title="All objects")
speed.set_xlim(0, 1.1 * max(times))
for size in "large", "medium", "small":
    scores = [by_seed(rung, f"ap50_{size}").mean() for rung in at_side.values()]
    by_size.plot(list(at_side), scores, "o-", label=size)
by_size.set(xlabel="input size", xticks=list(at_side), ylim=(0, 1), title="By the objects' size")
by_size.legend(loc="lower right")
for axes in speed, by_size:
    axes.grid(alpha=0.3)
figure(drawing, "sizes", "mAP against time for six input sizes, and against input size by object")

# %% [markdown]
# At first, more pixels buy accuracy. But the right-hand chart shows that the best size depends on
# the object. Small ones gain all the way. Large ones *lose* at the largest sizes, probably because
# they outgrow the 153 pixels that a cell can see (chapter 03).
#
# ## What stride 32 costs, and YOLOv3's answer
#
# Enlarging the image adds no detail: our toy images have 224 pixels, however we stretch them. What
# it adds is *cells*. At stride 32 our smallest objects are less than one cell across, so a cell's
# features describe the object mixed with its surroundings, and two neighbours compete for them.
# Large objects want the opposite: coarse cells, each of which sees far. No one grid suits both.
#
# So YOLOv3 has three. It predicts at stride 32 as we do. Then it doubles that map's size, joins it
# to the backbone's map of stride 16, and predicts again; and then once more, at stride 8. This is
# the passthrough in reverse: it carries the deep features *up* to a fine grid, where v2 folds the
# fine ones down. Nine anchors are dealt out by size, three to each grid, so every object goes to a
# grid that suits it.

# %% tags=["drawing"]
crowded = [index for index, objects in enumerate(truths) if shares_a_cell(objects).any()]
sample = test[max(crowded, key=lambda index: truths[index][:, 2:4].prod(axis=1).max())]
drawing, row = panels(3, size=(9.6, 3.5))
for axes, stride in zip(row, [32, 16, 8], strict=True):
    show_image(axes, sample.image)
    draw_grid(axes, (224 // stride, 224 // stride), "black", alpha=0.45)
    draw_truths(axes, sample.labels.truths)
    axes.set(title=f"stride {stride}", xticks=[], yticks=[])
figure(drawing, "grids", "One image under grids of stride 32, 16 and 8, with its objects' centres")

# %%
for stride in 32, 16, 8:
    lost = collisions(test, (224, 224), stride)
    print(f"stride {stride:>2}: {(224 // stride) ** 2:>3} cells; {lost} objects find theirs taken")

# %% [markdown]
# Nearly everything else in YOLOv3 you know already: anchors by k-means, sigmoid centres, log sizes,
# ignored boxes and `2 - w*h`. It has a deeper backbone, and a sigmoid for each class in place of
# the softmax. The exercises build the two parts that its grids need.
#
# That ends the theory. The remaining chapters are practice, and the next one applies this lesson at
# once: on your own photos, choose a stride that suits your objects.
#
# ## Exercises
#
# 1. **Is it real?** Write `paired_gain`, which gives a step's mean gain and that mean's *standard
#    error*: the gains' standard deviation, over the root of their number. Which of our steps are
#    more than three errors from zero?
# 2. **Upsample.** Write both passes of the layer that doubles a map's size.
# 3. **Three grids.** Write `responsible_slot`, which gives an object to one of YOLOv3's grids.
#
# Not graded: add a rung of your own to [rungs.py](../ablation/rungs.py). Split the region loss's
# step in two, say, with a rung that has a single anchor. Write down your guess before you run it.
