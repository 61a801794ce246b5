# %% [markdown]
# # 09 · Anchors
#
# Predict each box as a small change to a typical one, and find the typical ones by k-means.
#
# Chapter 08 left us with a convolutional head, and two problems. A cell can learn only one object.
# And a size is a fraction of the image, which a convolution has no way to know. YOLOv2 answers both
# with one idea.

# %%
import numpy as np

import tinyyolo
from chapters.page import depends_on, figure, panels, show, table
from chapters.sketch import outline
from tinyyolo.boxes import shape_iou
from tinyyolo.data.toy import ToySet
from tinyyolo.evaluation.anchors import kmeans, mean_iou
from tinyyolo.heads import RegionHead
from tinyyolo.layers.activation import sigmoid, softmax
from tinyyolo.loading import MODELS
from tinyyolo.plots.charts import anchor_chart, draw_clusters
from tinyyolo.plots.grid import draw_grid, shade_cell

# %% [markdown]
# ## Giving each box a job
#
# Chapter 06 said that a cell's two boxes can specialise, because only the winner learns. Let's see
# if they did. Here is the size of each object in 100 images, coloured by which box of our trained
# YOLOv1 is responsible for it.

# %% tags=["drawing"]
v1, val = tinyyolo.load("v1", device="cpu", plain=True), ToySet("toy", "val")
samples = [val[index] for index in range(100)]
output = v1.head.activate(v1.forward(np.stack([each.image for each in samples])))
targets = v1.head.targets(output, [each.labels.truths for each in samples])
true_boxes = v1.head.boxes(targets.value)
drawing, axes = panels(size=(4.6, 4.2))
for box in 0, 1:
    w, h = true_boxes[..., box, 2:][targets.responsible[..., box]].T * 224
    axes.plot(w, h, "o", markersize=4, alpha=0.7, label=f"box {box} wins {len(w)}")
axes.set(xlabel="width (px)", ylabel="height (px)", xlim=(0, 150), ylim=(0, 150), aspect="equal")
axes.legend()
figure(drawing, "specialities", "Object sizes, coloured by which of YOLOv1's two boxes wins them")
depends_on(MODELS / "v1.npz")

# %% [markdown]
# They did not. One box takes nearly everything, large or small, and the other is almost wasted. It
# is the danger of teaching only the winner: a box that gets ahead early wins more objects, learns
# from them, and gets further ahead. Whether the two ever share the work is left to luck.
#
# So let's hand out the jobs ourselves. Give each of a cell's boxes a fixed, typical size, called
# its **anchor** (the paper also says *prior*). An object goes to the anchor that is most like it,
# and the network predicts only how the object differs from that anchor. The idea comes from Faster
# R-CNN's region proposal network, the first of its two stages.
#
# YOLOv2 has five anchors, the same five in every cell. Each has its own confidence, now called
# **objectness**, and *its own classes*. So one cell can learn up to five objects, if their shapes
# differ. With our ten classes, the head is a 1 × 1 convolution with $5 \times (4 + 1 + 10) = 75$
# filters, and its output is 7 × 7 × 75.
#
# ## From five numbers to a box
#
# Call one box's raw outputs $t_x, t_y, t_w, t_h$ and $t_o$. Everything in this section is measured
# **in cells**: $(c_x, c_y)$ is the cell's column and row, and $(p_w, p_h)$ is the anchor.
#
# ### The centre: a sigmoid
#
# A region proposal network moves its anchor by a multiple of the anchor's own size:
# $x = x_\text{anchor} + t_x \, p_w$, and likewise for $y$ with its own $t_y$. Nothing bounds that.
# With an anchor 3 cells wide, $t_x = 1$ is nearly half of our image. The YOLOv2 paper found this
# unstable early in training, when the outputs are mostly noise.
#
# But we know something: a box only ever answers for centres inside its own cell. So we can squash
# $t_x$ into the range 0 to 1, with the **sigmoid**:
#
# $$
# \sigma(t) = \frac{1}{1 + e^{-t}} \qquad\qquad x = c_x + \sigma(t_x) \qquad y = c_y + \sigma(t_y)
# $$

# %% tags=["drawing"]
drawing, (curve, free, bound) = panels(3, size=(9, 3.5))
t = np.linspace(-6, 6, 100)
curve.plot(t, sigmoid(t))
curve.set(title="The sigmoid", xlabel="t", yticks=[0, 0.5, 1], box_aspect=1)
curve.grid(alpha=0.3)
noise = np.random.default_rng(0).normal(size=(150, 2)) * 0.7
for axes, title, centres in (
    (free, "Unbounded offsets", 3.5 + 3 * noise),
    (bound, "The same noise, squashed", 3 + sigmoid(noise)),
):
    shade_cell(axes, 3, 3, (7, 7))
    outline(axes, np.array([3.5, 3.5, 3, 3]) / 7, "C0", linestyle="--")
    axes.plot(*centres.T / 7, ".", color="C3", markersize=2.5)
    axes.set(xlim=(0, 1), ylim=(1, 0), aspect="equal", title=title)
    draw_grid(axes, (7, 7), "0.5")
figure(
    drawing,
    "centres",
    "Random outputs scatter unbounded centres, but squashed ones stay in the cell",
)

# %% [markdown]
# The objectness is $\sigma(t_o)$, for the same reason: its target is never outside 0 to 1.
#
# ### The size: an exponential
#
# $$
# w = p_w \, e^{t_w} \qquad h = p_h \, e^{t_h}
# $$
#
# An output of 0 means "just the anchor", so a network that knows nothing already predicts sensible
# boxes. No output can make a size negative. And a step in $t_w$ *multiplies* the width: $+0.69$
# doubles it and $-0.69$ halves it, for a small anchor or a large one. Only the centre is tied to
# the cell. The size has no upper bound, and most anchors are larger than a cell to begin with.
#
# By hand: take row 2, column 3 of a 7 × 7 grid, an anchor of 2 × 1.5 cells, and
# $t = (0, 1.1, 0.69, 0)$. As $\sigma(0) = 0.5$ and $\sigma(1.1) = 0.75$, the centre is at
# $(3.5, 2.75)$. The size is $2 \times 2 = 4$ by $1.5 \times 1 = 1.5$. A cell is 32 pixels, so that
# is a box of 128 × 48, centred on $(112, 88)$.

# %% tags=["drawing"]
drawing, axes = panels(size=(6.4, 4.3))
shade_cell(axes, 2, 3, (7, 7))
outline(axes, np.array([3.5, 2.5, 2, 1.5]) / 7, "C0", "anchor: 2 × 1.5", linestyle="--")
outline(axes, np.array([3.5, 2.75, 4, 1.5]) / 7, "C1", "2 exp(0.69) × 1.5 exp(0)", below=True)
axes.plot(np.array([3, 3, 3.5]) / 7, np.array([2, 2.75, 2.75]) / 7, "k-o", markevery=[2])
axes.text(2.94 / 7, 2.45 / 7, "σ(1.1)", ha="right")
axes.text(3.25 / 7, 2.83 / 7, "σ(0)", ha="center", va="top")
draw_grid(axes, (7, 7), "0.5")
axes.set(xlim=(1 / 7, 6 / 7), ylim=(4.2 / 7, 1 / 7), aspect="equal", xlabel="column", ylabel="row")
figure(drawing, "decoding", "An anchor in its cell, and the box that four outputs make of it")

# %%
show(RegionHead.activate, RegionHead.boxes)

# %%
head = RegionHead(anchors=np.array([[2, 1.5]]), classes=10)
raw = np.zeros((1, 7, 7, 15))
raw[0, 2, 3, :4] = 0, 1.1, 0.69, 0
print((head.boxes(head.activate(raw))[0, 2, 3, 0] * 224).round())

# %% [markdown]
# Only the last line of `boxes` knows how large the grid is. The network itself speaks in cells, and
# a cell is 32 pixels in an image of any size. That mends our second problem.
#
# ### Break it: overflow
#
# The classes go through chapter 04's softmax. So a head is full of exponentials, and `float32` ends
# at about $e^{88}$. One wild output early in training is enough:

# %%
scores = np.array([100, 99, 0], np.float32)
with np.errstate(all="ignore"):
    print("as the formula has it:", np.exp(scores) / np.exp(scores).sum())
print("largest taken off first:", softmax(scores).round(3))

# %% [markdown]
# A single NaN reaches every weight in one backward pass. Chapter 04's cure costs nothing:
# $e^{t - m} / \sum e^{t - m}$ is the same for any $m$, since $e^{-m}$ cancels, and with $m$ the
# largest score no power is above 1. The sigmoid gets the same care, and `boxes` caps its exponent.

# %%
show(sigmoid)

# %% [markdown]
# ## Which anchors?
#
# Faster R-CNN's nine were picked by hand. YOLOv2 asks the training set. We want a few sizes such
# that every object is close to one of them, and that is *clustering*.
#
# First, what is "close"? The usual answer is the Euclidean distance between two (w, h) pairs. But
# what we care about is IoU. An anchor has no position, so we compare shapes as if they had the same
# centre. They then share the smaller width times the smaller height:

# %%
show(shape_iou)

# %%
for a, b in ((20, 20), (40, 40)), ((120, 120), (140, 140)):
    distance, overlap = np.linalg.norm(np.subtract(a, b)), shape_iou(np.array(a), np.array(b))
    print(f"{a} and {b}: Euclidean {distance:.0f}, 1 - IoU {1 - overlap:.2f}")

# %% [markdown]
# Euclid finds these pairs equally far apart. Yet the first is a bad fit and the second a good one.
# It is the problem that the square roots were for, and the answer here is to use $1 - \text{IoU}$
# as the distance.
#
# The algorithm is **k-means**. Pick $k$ of the boxes at random as anchors, and repeat two steps
# until nothing changes:
#
# 1. Give each box to its nearest anchor.
# 2. Move each anchor to the mean of its boxes.

# %%
toy = ToySet("toy", "train")
sizes = np.concatenate([toy.labels(index).truths[:, 2:4] for index in range(600)]) * 224


def cluster(distance, k, rounds=60, seed=0):
    anchors = np.random.default_rng(seed).choice(sizes, k, replace=False)
    for _ in range(rounds):
        nearest = distance(sizes[:, None], anchors).argmin(axis=1)  # (boxes,)
        for index in np.unique(nearest):
            anchors[index] = sizes[nearest == index].mean(axis=0)
    return anchors


def by_iou(a, b):
    return 1 - shape_iou(a, b)


def by_euclid(a, b):
    return np.linalg.norm(a - b, axis=-1)


# %% [markdown]
# To judge a set of anchors, we take each box's IoU with its best anchor, and average. That is how
# well a network would do if it always chose the right anchor and centre, and never adjusted a size.

# %% tags=["drawing"]
drawing, row = panels(3, size=(9, 3.7), sharey=True)
for axes, rounds in zip(row, [0, 2, 60], strict=True):
    anchors = cluster(by_iou, 5, rounds)
    draw_clusters(axes, sizes, anchors)
    axes.set_title(f"{rounds} rounds: mean IoU {mean_iou(sizes, anchors):.3f}")
    axes.label_outer()
figure(drawing, "rounds", "Five anchors spread out over the box sizes as k-means runs")

# %% [markdown]
# Now compare the two distances, for each $k$. The result depends a little on the random start, so
# we average over three.

# %% tags=["drawing"]
drawing, (where, quality) = panels(2, size=(9, 3.9))
where.plot(*sizes.T, ".", color="0.8", markersize=2)
ks, fits = [1, 2, 3, 4, 5, 7, 9, 12], {}
for label, distance, marker in ("1 − IoU", by_iou, "o"), ("Euclidean", by_euclid, "s"):
    where.plot(*cluster(distance, 5).T, marker, label=label)
    runs = [[mean_iou(sizes, cluster(distance, k, 30, seed)) for seed in range(3)] for k in ks]
    fits[label] = np.mean(runs, axis=1)
    quality.plot(ks, fits[label], marker=marker, label=label)
where.set(xlabel="width (px)", ylabel="height (px)", title="Five anchors", aspect="equal")
quality.set(xlabel="k", ylabel="mean IoU", title="More anchors fit better", xticks=ks)
quality.grid(alpha=0.3)
quality.legend()
figure(drawing, "distances", "The anchors and the mean IoU that each distance gives")
table(["Mean IoU, k =", *ks], [[name, *(f"{x:.3f}" for x in fit)] for name, fit in fits.items()])

# %% [markdown]
# Euclid spends more of its anchors on the large boxes, where differences are large in pixels. IoU
# moves them towards the small ones. On our set, whose sizes span only a factor of five, the gain is
# slight. Photos vary far more. On Pascal VOC the paper reports, for five anchors, 0.587 with Euclid
# and 0.610 with IoU, which matches the 0.609 of Faster R-CNN's *nine*.
#
# The curve never stops rising, but each anchor adds 15 filters and 49 boxes, and leaves fewer
# objects for each to learn from. The paper settles on five.
#
# The library's version stops when nothing changes, and sorts its result:

# %%
show(kmeans)

# %%
anchors = kmeans(sizes, 5)
print("in pixels:", anchors.round().tolist())
print("in cells: ", (anchors / 32).round(2).tolist())
figure(anchor_chart(sizes, anchors, 32), "anchors", "The five anchors, drawn around one cell")

# %% [markdown]
# `tinyyolo anchors --data toy` does this for any dataset, and `tinyyolo train` does it for you.
#
# > The mean is the point with the least squared *Euclidean* distance to a cluster. It is not quite
# > the best point for IoU, so this k-means can get slightly worse in a round, and needs a limit on
# > their number. It works well enough.
#
# ### Break it: the wrong unit
#
# YOLOv2's anchors are in cells. YOLOv3's are in pixels, label files are in fractions, and anchors
# get copied between all three. Nothing crashes:

# %%
for unit, numbers in ("cells", anchors / 32), ("pixels", anchors), ("fractions", anchors / 224):
    chosen = shape_iou(sizes[:, None] / 32, numbers).argmax(axis=1)
    print(f"{unit:<9}  mean IoU {mean_iou(sizes / 32, numbers):.3f}", end="  ")
    print("objects for each anchor:", np.bincount(chosen, minlength=5))

# %% [markdown]
# With the wrong unit, one anchor gets every object, and its boxes start out absurdly large or
# small.
#
# ## Do anchors share out a crowded cell?
#
# Two objects now collide only if they want the same cell *and* the same anchor.

# %%
objects = lost_by_v1 = lost_by_v2 = 0
for index in range(2000):
    truths = toy.labels(index).truths
    cells = (truths[:, :2] * 7).astype(int)
    best = shape_iou(truths[:, None, 2:4] * 224, anchors).argmax(axis=1)
    objects += len(truths)
    lost_by_v1 += len(truths) - len(np.unique(cells, axis=0))
    lost_by_v2 += len(truths) - len(np.unique(np.column_stack([cells, best]), axis=0))
print(f"of {objects} objects, v1 has no box for {lost_by_v1}, and v2 has none for {lost_by_v2}")

# %% [markdown]
# Better, but far from perfect. Objects that sit that close together are mostly of a like size, and
# then they want the same anchor. Anchors separate a rider from a horse, not a bird from its flock.
# For that we need more cells, which a fully convolutional network gets from a larger image.
#
# We can now decode a YOLOv2 output. The next chapter trains it.
#
# ## Exercises
#
# You will use all four in the next chapter's detector.
#
# 1. **Compare shapes.** Write `shape_iou`. Your `iou` from chapter 01 can do the work.
# 2. **k-means.** Write `kmeans`. Mind the anchor that no box chooses.
# 3. **Squash.** Write `activate`, so that it survives outputs of ±1000.
# 4. **Decode.** Write `decode`, for a grid that need not be square.
