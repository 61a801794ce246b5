# %% [markdown]
# # 08 · Where YOLOv1 fails, and a convolutional head
#
# Three weaknesses, found in our own trained model, and the first step towards YOLOv2.
#
# We have a detector that works. The quickest way to a better one is to find out exactly when it
# does not. The YOLOv1 paper is frank about this, and lists crowds, unusual shapes, and boxes that
# are roughly but not quite right. We will test each claim on our trained ten-class model.

# %%
from dataclasses import replace
from itertools import combinations

import numpy as np
from PIL import Image, ImageDraw

import tinyyolo
from chapters.page import depends_on, figure, panels, show, table
from tinyyolo.boxes import iou, select
from tinyyolo.data.shapes import SHAPES
from tinyyolo.data.toy import MOST_STRETCH, ToySet
from tinyyolo.evaluation.breakdown import KINDS, breakdown, error_kinds
from tinyyolo.evaluation.evaluate import MIN_SCORE, score
from tinyyolo.layers import Convolution
from tinyyolo.loading import MODELS
from tinyyolo.network import Network
from tinyyolo.plots.candidates import draw_found
from tinyyolo.plots.grid import PREDICTED, draw_box, draw_truths, shade_cell, show_image
from tinyyolo.training.optimizers import Adam

model, val = tinyyolo.load("v1", device="cpu", plain=True), ToySet("toy", "val")

# %% [markdown]
# ## Two centres in one cell
#
# A cell has two boxes, so you might expect it to find two objects. But it has only one set of
# classes, and its truth has room for one object. When two centres fall in one cell, the loss never
# hears of the second.
#
# Objects that close are hard for other reasons too, so we need a fair test. We draw two small
# shapes, centred in opposite corners of one cell. Then we slide the *same pair* by half a cell, so
# that grid lines run between them. Nothing else changes.


# %%
def drawn(truths):
    image = Image.new("RGB", (224, 224), (70, 90, 120))
    for (*box, label), colour in zip(truths, ["#e6dca0", "#e0705a"], strict=False):
        points = np.concatenate(SHAPES[model.names[int(label)]])
        points = (points - points.min(axis=0)) / np.ptp(points, axis=0) - 0.5
        ImageDraw.Draw(image).polygon(((box[:2] + points * box[2:]) * 224).ravel().tolist(), colour)
    return image


def pair(first, second, shift):
    pixels = [[100 + shift, 100 + shift, 32, 32, first], [124 + shift, 124 + shift, 32, 32, second]]
    return np.array(pixels) / (224, 224, 224, 224, 1)


def how_many_found(truths):
    (found,) = model.detect([drawn(truths)], conf=0.1)
    near = iou(found.boxes[:, None], truths[:, :4]) >= 0.5
    return (near & (found.classes[:, None] == truths[:, 4])).any(axis=0).sum()


shifts, rows = {"in one cell": 0, "in two cells": 16}, []
for where, shift in shifts.items():
    counts = [how_many_found(pair(*classes, shift)) for classes in combinations(range(10), 2)]
    rows.append([where, *np.bincount(counts, minlength=3)])
table(["45 pairs of classes", "Neither found", "One found", "Both found"], rows)

# %% tags=["drawing"]
drawing, row = panels(4, size=(9.6, 2.8))
for (where, shift), left, right in zip(shifts.items(), row[::2], row[1::2], strict=True):
    truths = pair(0, 4, shift)
    for axes, title in (left, f"Centres {where}"), (right, "What is found"):
        show_image(axes, drawn(truths), (7, 7))
        axes.set(xlim=(2 / 7, 6 / 7), ylim=(6 / 7, 2 / 7), title=title)
    for cell in np.unique((truths[:, 0] * 7).astype(int)):
        shade_cell(left, cell, cell, (7, 7), alpha=0.3)
    draw_truths(left, truths, model.names)
    draw_found(right, model.detect([drawn(truths)], conf=0.1)[0], model.names)
figure(drawing, "crowded", "The same two shapes in one cell and in two, and what YOLOv1 finds")
depends_on(MODELS / "v1.npz")

# %% [markdown]
# Half a cell makes all the difference. And in one cell we do not just lose the second object: most
# often we lose both. In training such a cell is taught sometimes one object and sometimes the
# other, so the least squared error is a box between them, which fits neither. More training cannot
# teach what the targets leave out. On photos this is the paper's flock of birds, where one cell may
# hold a dozen.
#
# ## Shapes that it has never seen
#
# The network does not measure a box. It has learned to map features to sizes, over the range that
# it was shown. Our toy shapes are stretched by at most a factor of two. Let's draw a disc that
# keeps its area while it is stretched much further, and ask the cell at its centre for its more
# confident box.


# %%
def stretched(aspect):
    truth = np.array([0.5, 0.5, 0.25 * aspect**0.5, 0.25 / aspect**0.5])
    image = drawn([[*truth, 0]])
    output = model.head.activate(model.forward(np.array([image])))
    _, confidences, _ = model.head.split(output)
    return image, truth, model.head.boxes(output)[0, 3, 3, confidences[0, 3, 3].argmax()]


# %% tags=["drawing"]
drawing, row = panels(5, size=(9.6, 2.3))
for axes, aspect in zip(row, [1, 2, 4, 8, 12], strict=True):
    image, truth, guess = stretched(aspect)
    show_image(axes, image)
    draw_box(axes, guess, PREDICTED)
    axes.set_title(f"{aspect} : 1, IoU {iou(truth, guess):.2f}")
figure(drawing, "stretched", "A disc stretched further and further, with YOLOv1's box")

aspects = np.geomspace(1 / 12, 12, 25)
truths, guesses = np.array([stretched(aspect)[1:] for aspect in aspects]).transpose(1, 0, 2)
drawing, (shape, fit) = panels(2, size=(9, 3.2))
shape.loglog(aspects, aspects, ":", color="0.4", label="perfect")
shape.loglog(aspects, guesses[:, 2] / guesses[:, 3], "o-", markersize=3, label="predicted")
fit.semilogx(aspects, iou(truths, guesses), "o-", markersize=3)
ticks = [1 / 8, 1 / 2, 1, 2, 8], ["1 : 8", "1 : 2", "1", "2 : 1", "8 : 1"]
for axes in shape, fit:
    axes.axvspan(1 / MOST_STRETCH, MOST_STRETCH, color="C2", alpha=0.15, label="discs in training")
    axes.minorticks_off()
    axes.set_xticks(*ticks)
    axes.set_xlabel("true width : height")
shape.set_yticks(*ticks)
shape.set_ylabel("predicted width : height")
shape.legend()
fit.set(ylabel="IoU", ylim=(0, 1))
figure(drawing, "aspects", "Predicted aspect ratio and IoU, inside and outside the trained range")

# %% [markdown]
# The predictions follow the truth through the green band, and soon give up beyond it. The network
# never learned the *rule* that a box ends where its shape does. YOLOv2 does not cure this either.
# The remedy is in the data: stretch the training images at random, as chapter 11 shows.
#
# ## What kind of mistakes?
#
# mAP says how much is wrong, but not what. The paper sorts its detections into kinds:
#
# | Kind | Class | IoU with an object |
# |---|---|---|
# | correct | right | at least 0.5 |
# | localisation | right | 0.1 to 0.5 |
# | wrong class | wrong | at least 0.1 |
# | background | any | below 0.1 with every object |
#
# If a class has N objects, only its N best-scoring detections are sorted, so a perfect detector
# would have nothing but correct ones.

# %%
show(error_kinds)

# %%
samples = [val[index] for index in range(200)]
labels = [sample.labels for sample in samples]
found = [model.detect([sample.image], MIN_SCORE)[0] for sample in samples]
shares = {
    "Fast R-CNN, on Pascal VOC": [71.6, 8.6, 6.2, 13.6],  # these two are the paper's figure 4
    "YOLOv1, on Pascal VOC": [65.5, 19.0, 10.75, 4.75],
    "Our YOLOv1, on the toy set": [100 * share for share in breakdown(found, labels).values()],
}

# %% tags=["drawing"]
drawing, row = panels(4, size=(9.6, 2), sharey=True)
for axes, kind, values in zip(row, KINDS, np.transpose(list(shares.values())), strict=True):
    axes.bar_label(axes.barh(list(shares), values, color=["0.7", "0.45", "C1"]), fmt=" %.1f%%")
    axes.set(title=kind, xlim=(0, 125 if kind == "correct" else 30), xticks=[], ylim=(2.6, -0.6))
    axes.spines[["top", "right", "bottom"]].set_visible(False)
figure(drawing, "breakdown", "The share of each kind of detection, in the paper and in our model")

# %% [markdown]
# On photos, YOLO's largest fault is localisation, at twice Fast R-CNN's rate. Its boxes come in one
# shot from a coarse map. In return it has about a third of the background errors, which the paper
# credits to seeing the whole image at once, where Fast R-CNN judges one proposed region at a time.
#
# Our own bars come from an easier task, with backgrounds that look nothing like objects. But the
# order is the same: localisation first, and background last. That diagnosis set the goal for
# YOLOv2: better boxes, and more objects found, at the same speed.
#
# ## The fully connected layer
#
# One more weakness does not show in any score. Give the network a larger image:

# %%
large = np.vstack([np.hstack([samples[n].image, samples[n + 1].image]) for n in (0, 2)])
try:
    model.network.forward(model.scaled(large[None]))
except ValueError:
    print("ValueError: the shapes do not match")

*backbone_layers, connected = model.network.layers
backbone = Network(backbone_layers)
for pixels in np.asarray(samples[0].image), large:
    features = backbone.forward(model.scaled(pixels[None]))
    print(f"{pixels.shape} -> {features.shape[1:]}, or {features.size} numbers")
print("the FC layer's weights:", connected.weights.value.shape)

# %% [markdown]
# The convolutions do not mind. They slide over whatever they are given, and their output is always
# 32 times smaller than the image: we halve it five times, and $2^5 = 32$. That is the network's
# stride, from chapter 03. Only the FC layer, with a weight for each input, insists on 7 × 7.
#
# That layer also holds most of our weights. What does it do with them? Cut its matrix into 49 × 49
# blocks, one for each pair of a cell that it reads and a cell that it writes, and draw the size of
# each block.

# %%
channels, depth = (size // 49 for size in connected.weights.value.shape)
blocks = connected.weights.value.reshape(49, channels, 49, depth).transpose(0, 2, 1, 3)
strength = np.sqrt((blocks**2).mean(axis=(2, 3)))  # (cell read, cell written)

# %% tags=["drawing"]
drawing, (whole, middle) = panels(2, size=(8.4, 3.7))
whole.imshow(strength, "magma", vmin=0)
whole.set(xlabel="cell written", ylabel="cell read", title="Every block")
shown = middle.imshow(strength[:, 24].reshape(7, 7), "magma", vmin=0, vmax=strength.max())
middle.set(xlabel="column", ylabel="row", title="What the middle cell reads")
drawing.colorbar(shown, label="typical size of a weight")
figure(
    drawing, "blocks", "The FC layer's weights are large only where a cell reads its own features"
)

# %% [markdown]
# Each cell reads its own features, and a little of its neighbours'. That is no discovery: we
# started it that way in chapter 07, and let it move only slowly. But if all that we want is one
# small matrix, applied to every cell alike, why store 2,401 blocks?
#
# ## A convolutional head
#
# One matrix applied at every position is a 1 × 1 convolution. Let's do the surgery. We average the
# 49 diagonal blocks, and throw the others away. Those were faint but not idle, so the new
# layer gets a moment's training to make up for them. The backbone stays as it is, and so its
# features need computing only once.


# %%
def features_of(samples):
    pixels = [np.array([sample.image]) for sample in samples]
    return np.concatenate([backbone.forward(model.scaled(each)) for each in pixels])


def judged(name, layer):
    boxes, scores = model.head.decode(layer.forward(val_features))
    found = [select(*image, MIN_SCORE, 0.45) for image in zip(boxes, scores, strict=True)]
    mean_ap = score(found, labels, model.names)["map50"]
    return name, f"{layer.weights.value.size:,}", f"{mean_ap:.3f}"


convolution = Convolution(channels, depth, size=1)
convolution.weights.value[0, 0] = blocks[range(49), range(49)].mean(axis=0)
convolution.biases.value[:] = connected.biases.value.reshape(49, depth).mean(axis=0)
val_features = features_of(samples)
rows = [judged("fully connected", connected), judged("1 × 1, averaged", convolution)]

lessons = [ToySet("toy", "train")[index] for index in range(240)]
features, truths = features_of(lessons), [lesson.labels.truths for lesson in lessons]
optimizer = Adam([convolution.weights, convolution.biases])
for step in range(300):
    batch = slice(step % 10, None, 10)
    convolution.backward(
        model.head.loss(convolution.forward(features[batch]), truths[batch]).gradient
    )
    optimizer.step(0.003 * (1 - step / 300))
table(["Last layer", "Weights", "mAP"], [*rows, judged("1 × 1, then trained", convolution)])

# %% [markdown]
# A few hundred weights do most of the work of more than a million, on features that were never
# meant for them. A head that is convolutional *from the start* has a further advantage: every
# object teaches the same weights, wherever it is, where an FC layer has to learn each cell's lesson
# separately. Chapter 12 measures that.
#
# What we give up is the view of the whole image. A cell now sees only its receptive field, from
# chapter 03, so that has to be about as wide as the largest objects. Ours is.
#
# ### Break it: a larger image
#
# The network is now **fully convolutional**, so the large image goes through, and gives a 14 × 14
# grid. Let's decode it.

# %%
raw = convolution.forward(backbone.forward(model.scaled(large[None])))
(boxes,), (scores,) = replace(model.head, side=14).decode(raw)
decoded = select(boxes, scores, 0.2, 0.1).boxes  # a strict NMS, for a clear picture
halved = decoded * (1, 1, 0.5, 0.5)

# %% tags=["drawing"]
drawing, row = panels(2, size=(8.6, 4.5))
for axes, boxes, title in (row[0], decoded, "As decoded"), (row[1], halved, "With sizes halved"):
    show_image(axes, large, (14, 14))
    axes.set_title(title)
    for box in boxes:
        draw_box(axes, box)
figure(drawing, "larger", "On an image twice as wide, the centres are right and the sizes double")

# %% [markdown]
# The centres are right, and every box is twice too large. Centres are measured in cells, and a cell
# is still 32 pixels. But v1 measures sizes in *fractions of the image*. The network sees a shape 56
# pixels wide and says "a quarter", as it was taught. It cannot know that the image has grown.
#
# So a convolutional head should measure sizes in cells too. And to cope with crowds, each box
# should have classes of its own. The next chapter does both.
#
# ## Exercises
#
# 1. **How many are lost?** Write `lost_objects`, which counts the objects that a grid has no room
#    for. Then try it on the toy set with S = 7 and S = 14.
# 2. **Name the mistake.** Write `error_kind` for one detection.
# 3. **Mend the larger image.** Write `boxes_in_pixels`, which decodes the convolutional head's
#    boxes rightly on a grid of any height and width.
