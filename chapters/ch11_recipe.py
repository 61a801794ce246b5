# %% [markdown]
# # 11 · Passthrough, multi-scale and pretraining
#
# The rest of YOLOv2: finer features for the head, one network for many sizes, and a head start.
#
# With anchors and the region loss we have a whole detector. The paper goes on, with several changes
# that are each worth a point or a few of mAP on Pascal VOC. None of them touches the loss.

# %%
from itertools import islice

import numpy as np
from PIL import Image

import tinyyolo
from chapters.page import depends_on, figure, panels, show, table
from chapters.sketch import outline
from tinyyolo.darknet.plan import plan
from tinyyolo.data.augment import Augmentation
from tinyyolo.data.toy import ToySet
from tinyyolo.data.views import Crops
from tinyyolo.evaluation.evaluate import MIN_SCORE, score
from tinyyolo.gradcheck import GradientError, check_layer
from tinyyolo.layers import Convolution, MaxPool, Reorg, Route
from tinyyolo.loading import MODELS, cfg_of
from tinyyolo.network import Network
from tinyyolo.plots.grid import draw_grid, shade_cell
from tinyyolo.plots.pictures import draw_truths, sheet
from tinyyolo.training.adapt import set_steps
from tinyyolo.training.recipe import Recipe
from tinyyolo.training.trainer import Trainer
from tinyyolo.training.transfer import transfer

rng = np.random.default_rng(0)
toy, val = ToySet("toy", "train"), ToySet("toy", "val")

# %% [markdown]
# ## The passthrough
#
# The full YOLOv2 takes 416 × 416 pixels down to a 13 × 13 grid. (The odd number is on purpose:
# large objects tend to sit in the middle of a photo, and this way one cell is there, not the
# corners of four.) Every pool on the way keeps the largest of four values and forgets *which* it
# was. That is good for saying what an object is, and bad for placing a small one.
#
# One pool earlier, a 26 × 26 map still has that detail. The **passthrough** hands it to the head by
# a side road:

# %% tags=["drawing"]
cfg = cfg_of("yolov2")
shapes = [step.output_shape for step in plan(cfg)]
fold = next(index for index, section in enumerate(cfg.body) if section.kind == "reorg")
stations = {  # a name, and its place in the drawing and in the network
    "fine features": (0, 1, fold - 2),
    "pool, then\n7 convolutions": (1.5, 1, fold - 3),
    "1 × 1 convolution": (1, 0, fold - 1),
    "reorg": (2, 0, fold),
    "route: join": (3, 1, fold + 1),
    "2 convolutions": (4, 1, fold + 3),
}
drawing, axes = panels(size=(9.6, 2.4))
texts = []
for name, (x, y, layer) in stations.items():
    style = {"boxstyle": "round,pad=0.5", "facecolor": "#dbe9f6" if y else "#ffe3b8"}
    label = f"{name}\n{' × '.join(map(str, shapes[layer]))}"
    texts.append(axes.text(x, y, label, ha="center", va="center", bbox=style))
for start, end in (0, 1), (1, 4), (4, 5), (0, 2), (2, 3), (3, 4):
    ends = {"patchA": texts[start].get_bbox_patch(), "patchB": texts[end].get_bbox_patch()}
    arrow = {"arrowstyle": "-|>", "color": "black", **ends}
    axes.annotate(
        "", texts[end].get_position(), texts[start].get_position(), arrowprops=arrow, zorder=4
    )
axes.set(xlim=(-0.5, 4.5), ylim=(-0.4, 1.45))
axes.axis("off")
figure(drawing, "passthrough", "A fine feature map bypasses the last pool, is folded, and rejoins")

# %% [markdown]
# The paper sends all 512 channels down the side road. The released network, drawn here, first cuts
# them to 64. We need two new layers, and neither has any weights.
#
# ### Reorg: fold a map
#
# Maps can only be joined if they have the same height and width. Pooling would lose the very detail
# that we came for. So we *fold*: each 2 × 2 block of pixels becomes one pixel with four times the
# channels. This is known as *space to depth*, and it is a reshape and a transpose.


# %%
def space_to_depth(x):
    N, H, W, C = x.shape
    blocks = x.reshape(N, H // 2, 2, W // 2, 2, C).transpose(0, 1, 3, 2, 4, 5)
    return blocks.reshape(N, H // 2, W // 2, 4 * C)


x = np.arange(16).reshape(1, 4, 4, 1)
print(x[0, :, :, 0])
print("the top left pixel becomes", space_to_depth(x)[0, 0, 0])

# %% [markdown]
# That is what the paper describes. It is not what Darknet does. Its `[reorg]` layer runs the
# shuffle with the wrong dimensions, so the output has the right shape and holds every value once,
# but in other places. To see where, label each value with the pixel that it came from, and ask
# which pixels end up in one output cell.

# %% tags=["drawing"]
origins = np.tile(np.arange(26 * 26).reshape(1, 26, 26, 1), 64)
drawing, row = panels(2, size=(8, 4.1))
folds = {"Space to depth": space_to_depth, "Darknet's reorg": Reorg().forward}
for axes, (title, folded) in zip(row, folds.items(), strict=True):
    for cell_row, cell_column, colour in (3, 4, "C0"), (8, 10, "C1"), (12, 2, "C2"):
        for y, x in np.transpose(
            np.divmod(np.unique(folded(origins)[0, cell_row, cell_column]), 26)
        ):
            shade_cell(axes, y, x, (26, 26), colour, alpha=0.7)
        outline(axes, np.array([cell_column + 0.5, cell_row + 0.5, 1, 1]) / 13, "black")
    axes.set(xlim=(0, 1), ylim=(1, 0), aspect="equal", title=title)
    draw_grid(axes, (13, 13), "0.6")
figure(drawing, "reorg", "The fine pixels that three output cells receive, under each kind of fold")

# %% [markdown]
# The outlines are three cells of the 13 × 13 grid, and the colours are the fine pixels that each
# receives. In Darknet a cell gets only half of the channels of its own four pixels. The rest comes
# from the fine pixels just above and below, and at the edge from the far side of the image. The
# channels are shuffled too. Still, nearly all the detail lands at its home or next door, and the
# next layer is a 3 × 3 convolution, so the passthrough works.
#
# It is hard to believe that this was meant. But the published weights were trained with it, and a
# "corrected" layer gives them inputs that they have never seen, while every shape still fits. We
# want to load those weights in chapter 14, so we keep Darknet's order.

# %%
show(Reorg)

# %% [markdown]
# ### Route: join maps
#
# A route lays earlier outputs side by side, along the channels. Going backward, it cuts the
# gradient at the same places.

# %%
show(Route)

# %% [markdown]
# Something new has happened to the network: it is no longer a chain. The fine map $f$ is read
# twice, by the pool and by the side road. Call their results $a$ and $b$. A nudge to $f$ reaches
# the loss both ways, so the chain rule has two terms:
#
# $$
# \frac{\partial L}{\partial f} = \frac{\partial L}{\partial a} \frac{\partial a}{\partial f}
# + \frac{\partial L}{\partial b} \frac{\partial b}{\partial f}
# $$
#
# **Where the forward pass forks, the backward pass adds.**

# %%
show(Network.backward)

# %% [markdown]
# Here is a passthrough in miniature, and its gradient check. A route with one source just jumps
# back to it.

# %%
layers = [
    Convolution(2, 4, seed=rng),  # 0: the fine map, 4 × 4 × 4
    MaxPool(),  # 1: the main road, 2 × 2 × 4
    Route(0),  # 2: back to the fine map
    Reorg(),  # 3: 2 × 2 × 16
    Route(3, 1),  # 4: 2 × 2 × 20
    Convolution(20, 3, size=1, seed=rng),
]
x = rng.normal(size=(2, 4, 4, 2))
print(f"largest error: {max(check_layer(Network(layers), x).values()):.0e}")

# %% [markdown]
# ### Break it
#
# Write `=` where the sum belongs, and the road that is handled last overwrites the other. Here we
# get the same effect by letting the side road hand back nothing:


# %%
class DeadEnd(Reorg):
    def backward(self, dy):
        return 0 * super().backward(dy)


try:
    check_layer(Network([*layers[:3], DeadEnd(), *layers[4:]]), x)
except GradientError as error:
    print(error)

# %% [markdown]
# Only what comes before the fork is wrong. Such a network would still train, and only a gradient
# check would tell you.
#
# ## One network, many sizes
#
# A fully convolutional network takes any multiple of 32. A larger input has more cells, finds
# smaller objects, and costs more. So can we choose our trade-off after training? Our YOLOv2 has
# only ever seen 224 pixels. Let's resize the same images, and score it.

# %%
model = tinyyolo.load("v2", device="cpu", plain=True)
samples = [val[index] for index in range(40)]
sides, scores = [96, 160, 224, 320, 448], []
for side in sides:
    model.size = side, side
    found = [model.detect([sample.image], MIN_SCORE)[0] for sample in samples]
    scores.append(score(found, [sample.labels for sample in samples], model.names)["map50"])

# %% tags=["drawing"]
cfg = cfg_of("v2")
cfg.head.set(random=1)
recipe, steps = Recipe.of(cfg), range(1, 301)
drawing, (tested, planned) = panels(2, size=(9, 3.1))
tested.plot(sides, scores, "o-")
tested.set_xticks(sides, [f"{side}\n{side // 32}×{side // 32}" for side in sides])
tested.set(xlabel="input size, and grid", ylabel="mAP", ylim=(0, 1), title="Trained at 224 only")
planned.step(steps, [recipe.size_at(step, seed=0)[0] for step in steps])
planned.set(xlabel="step", ylabel="input size", title="A multi-scale run")
planned.set_yticks(range(160, 321, 32))
for axes in tested, planned:
    axes.grid(alpha=0.3)
figure(drawing, "sizes", "mAP against input size, and the sizes that multi-scale training draws")
depends_on(MODELS / "v2.npz")

# %% [markdown]
# It runs at every size, but does best near its own. A convolution treats all *positions* alike, and
# has no such gift for *scales*: a star twice as large is a new pattern to it.
#
# **Multi-scale training**, on the right, shows it those patterns. Every ten steps, draw a new input
# size. Darknet draws from 320 to 608, and we scale that range to the model. Nothing else changes.
# The labels are fractions, so they hold at any size. The anchors stay as they are, in cells, so one
# object goes to a small anchor in a small image and to a larger anchor in a large one.
#
# The paper's reward is one set of weights for every budget:
#
# | Input | 288 | 352 | 416 | 480 | 544 |
# |---|---|---|---|---|---|
# | mAP on VOC 2007 | 69.0 | 73.7 | 76.8 | 77.8 | 78.6 |
# | Images a second, on a Titan X | 91 | 81 | 67 | 59 | 40 |
#
# To train this way, run `tinyyolo train --multi-scale`. In a cfg it is `random=1` under `[region]`.
# (Under v1's `[detection]`, the same words mean something else: line 143 in chapter 06.)
#
# ## Augmentation
#
# Our toy images never repeat. Photos do, many times in one run, and a network will learn them by
# heart. So Darknet changes each one every time: it *jitters* the shape and position, flips it half
# of the time, and shifts its hue, saturation and brightness. The boxes must move with the pixels.

# %%
augmentation = Augmentation(jitter=0.3, flip=True, hue=0.1, saturation=1.5, exposure=1.5)
sample = next(each for each in val if len(each.labels.truths) == 3)
tiles = [draw_truths(sample.image, sample.labels.truths, val.names)]
for _ in range(3):
    pixels, truths = augmentation.apply(
        sample.image, sample.labels.truths, (224, 224), "letterbox", rng
    )
    tiles.append(draw_truths(Image.fromarray(pixels), truths, val.names))
figure(sheet(tiles), "augmented", "One image, and three augmented versions of it with their boxes")

# %% [markdown]
# *Letterbox* means that the image is fitted inside the input and the rest is filled with grey, as
# YOLOv2 does, where v1 stretches it. Jitter is also what widens the range of shapes that chapter 08
# found too narrow.
#
# Each change is a claim that the label does not depend on it. Think before you make it: a flipped
# "b" is a "d", and a traffic light's hue is its class.
#
# ## Pretraining
#
# Boxes are costly to label. Pascal VOC has about 16,000 training photos, while ImageNet has over a
# million with only a class. So YOLOv2 is trained in three stages:
#
# 1. Train the backbone as a classifier on small images: 224 pixels. It is
#    [Darknet-19](../tinyyolo/models/darknet19.cfg): 19 convolutions with batch norm, and five
#    pools.
# 2. Train that classifier a little more on large ones: 448.
# 3. Replace its last layer with the detection layers, and train on boxes.
#
# We can act all three out in miniature. Our ImageNet is crops of single toy objects. The classifier
# is the detector's backbone, then a 1 × 1 convolution to ten class scores, and their average over
# all positions. With no FC layer, it too takes any size.


# %%
def trained(name, dataset, steps, start=None, **settings):
    cfg = cfg_of(name)
    cfg.net.set(**settings)
    set_steps(cfg, steps)
    model = tinyyolo.Model(cfg, dataset.names).to("cpu", plain=True)
    if start:
        transfer(start, model)
    trainer = Trainer(model, dataset)
    return model, [trainer.step() for _ in range(steps)]


crops = list(islice(Crops(val), 150))


def accuracy(model, side):
    pixels = np.stack(
        [crop.image.resize((side, side), Image.Resampling.BILINEAR) for crop in crops]
    )
    guesses = model.forward(pixels).reshape(len(crops), -1).argmax(axis=1)
    return f"{np.mean(guesses == [crop.labels.truths[0, 4] for crop in crops]):.0%}"


small, _ = trained("classifier", Crops(toy), 200, width=64, height=64)
large, _ = trained("classifier", Crops(ToySet(seed=1)), 50, small, width=128, height=128, batch=16)
stages = {"1. Trained at 64": small, "2. Then briefly at 128": large}
rows = [[name, accuracy(each, 64), accuracy(each, 128)] for name, each in stages.items()]
table(["Classifier", "Accuracy at 64", "Accuracy at 128"], rows)

# %% [markdown]
# Guessing would score 10%, and these are only a few seconds of training. But the first row shows
# why stage 2 exists: double the size, and a classifier loses most of what it knew. A short second
# stage wins some of it back, and forgets the old size, which we no longer need.
#
# YOLOv1 went straight from classifying at 224 to detecting at 448, and had to learn the new scale
# and the new task at once, from the scarce labels. Learning the scale first, from the plentiful
# ones, gained the YOLOv2 paper almost 4 points of mAP.
#
# For stage 3, `transfer` copies weights from the first layer on, for as long as they fit:

# %%
show(transfer)

# %% [markdown]
# We give two detectors the same short run on the same images. One starts from the classifier, and
# one from random weights.

# %%
runs = {
    "from random weights": trained("v2", ToySet(seed=2), 80, batch=8, subdivisions=1)[1],
    "from the classifier": trained("v2", ToySet(seed=2), 80, large, batch=8, subdivisions=1)[1],
}

# %% tags=["drawing"]
drawing, row = panels(2, size=(9, 3))
for axes, term in zip(row, ["class", "box"], strict=True):
    for name, reports in runs.items():
        means = np.reshape([report[term] for report in reports], (-1, 10)).mean(axis=1)
        axes.plot(range(10, 81, 10), means, "o-", label=name)
    axes.set(title=f"The {term} term", xlabel="step", ylabel="loss per image")
    axes.grid(alpha=0.3)
row[0].legend()
figure(
    drawing, "pretraining", "The class and box losses of a detector, with and without pretraining"
)

# %% [markdown]
# The curves rise and fall together because the batches are the same, and some hold more objects.
# Look at the gap between them. The head start is larger in the class term, since naming shapes is
# what the classifier knew. It was never asked where anything is.
#
# This is one seed and a very short run, and the pretrained detector has had more training in all.
# On the toy set boxes are free, so we could have spent that time on detection. Pretraining matters
# most when boxes are few. At full length, the three stages are:
#
# ```sh
# tinyyolo train --model classifier --out runs/small
# tinyyolo train --model runs/small/best.npz --imgsz 128 --steps 200 --out runs/large
# tinyyolo train --model v2 --weights runs/large/best.npz
# ```
#
# That completes YOLOv2. The next chapter climbs from v1 to v2 one change at a time, and measures
# each.
#
# ## Exercises
#
# 1. **Unfold.** Write `depth_to_space`, the inverse of `space_to_depth`. It is also that fold's
#    backward pass. Why?
# 2. **A fork.** Write the backward pass of `Passthrough`, a layer that pools its input, also folds
#    it, and joins the two.
# 3. **Move the boxes.** Write `shift_and_flip`, an augmentation that keeps the labels true.
