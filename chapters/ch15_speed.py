# %% [markdown]
# # 15 · Making NumPy fast
#
# From loops to im2col, Winograd, a fused block and threads: the same numbers, several times sooner.
#
# Every layer so far was written to be read. Yet `tinyyolo train` says that it takes "the fast
# route", and keeps pace with PyTorch or better. That route is NumPy too. This chapter builds it in
# four moves, and each is derived, checked against the plain layers, and timed.
#
# The times on this page come from the machine that built it. Run the chapter to get your own.

# %%
import timeit

import numpy as np
from threadpoolctl import threadpool_limits

import tinyyolo
from chapters.page import figure, panels, show, table
from tinyyolo.data.toy import ToySet
from tinyyolo.fast import winograd
from tinyyolo.fast.route import accelerate
from tinyyolo.fast.threads import Workers, cores
from tinyyolo.gradcheck import relative_error
from tinyyolo.layers import BatchNorm, Convolution, LeakyReLU, MaxPool
from tinyyolo.network import Network
from tinyyolo.training.trainer import Trainer

rng = np.random.default_rng(0)
one_core = threadpool_limits(1)  # until the last section


def milliseconds(work, repeats=4):
    """The best of a few tries: noise only ever adds time, and the first try warms the caches."""
    return 1000 * min(timeit.repeat(work, number=1, repeat=repeats))


def random(*shape):
    return rng.standard_normal(shape, np.float32)


# %% [markdown]
# ## Three speeds
#
# One core does arithmetic at three very different rates, depending on how you ask.

# %%
values, matrix, few = random(2**22), random(768, 768), random(10**5).tolist()
rates = {
    "a Python loop": len(few) / milliseconds(lambda: [value * 2 for value in few]),
    "an array times a number": values.size / milliseconds(lambda: values * 2),
    "a matrix product": 2 * len(matrix) ** 3 / milliseconds(lambda: matrix @ matrix),
}
table(["", "Million operations a second"], [(k, f"{v / 1000:,.0f}") for k, v in rates.items()])

# %% [markdown]
# The loop spends its time in the interpreter. The array operation spends it waiting for memory:
# each value is fetched, used once and written back. A matrix product uses each value hundreds of
# times, so BLAS, the library that NumPy hands it to, can keep the value in the processor's cache
# and feed the multipliers without a pause.
#
# That gives the whole plan. **Turn work into matrix products; make those smaller; and pass over
# memory as few times as possible.**
#
# ## Move 1: loops become one product
#
# Chapter 03 made this move. Laying each patch out as a row (im2col) copies the input nine times
# over, and it is still a bargain:


# %%
def convolve_in_loops(x, weights):
    N, H, W, _ = x.shape
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    y = np.empty((N, H, W, weights.shape[-1]), x.dtype)
    for n, i, j, f in np.ndindex(y.shape):
        y[n, i, j, f] = (padded[n, i : i + 3, j : j + 3] * weights[..., f]).sum()
    return y


layer, x = Convolution(48, 96, bias=False, seed=0), random(1, 16, 16, 48)
weights = layer.weights.value
print(f"error  {relative_error(convolve_in_loops(x, weights), layer.forward(x)):.0e}")
print(f"loops  {milliseconds(lambda: convolve_in_loops(x, weights), 1):7.2f} ms")
print(f"im2col {milliseconds(lambda: layer.forward(x)):7.2f} ms")

# %% [markdown]
# That layer is 21 million operations, so im2col already reaches a good part of a matrix product's
# rate. There is little left to gain by multiplying faster. We have to multiply *less*.
#
# ## Move 2: Winograd's fewer multiplications
#
# Take one row. Four inputs $d$ and a filter $g$ of three give two outputs, for six multiplications:
#
# $$
# y_0 = d_0 g_0 + d_1 g_1 + d_2 g_2 \qquad y_1 = d_1 g_0 + d_2 g_1 + d_3 g_2
# $$
#
# Four are enough, if sums are free:
#
# $$
# m_0 = (d_0 - d_2)\,g_0 \qquad m_1 = \tfrac{d_1 + d_2}{2}\,(g_0 + g_1 + g_2) \qquad
# m_2 = \tfrac{d_2 - d_1}{2}\,(g_0 - g_1 + g_2) \qquad m_3 = (d_3 - d_1)\,g_2
# $$
#
# $$
# y_0 = m_0 + m_1 + m_2 \qquad y_1 = m_1 - m_2 + m_3
# $$
#
# Try $d = (1, 2, 3, 4)$ and $g = (1, 1, 2)$. Directly, $y = (9, 13)$. The other way,
# $m = (-2, 10, 1, 4)$, so $y_0 = -2 + 10 + 1 = 9$ and $y_1 = 10 - 1 + 4 = 13$.
#
# ### Where that comes from
#
# Look at the factors in $g$. They are the polynomial $g_0 + g_1 t + g_2 t^2$ at $t = 0$, $1$ and
# $-1$, and then its leading coefficient, which counts as its value "at infinity".
#
# Polynomials turn up because multiplying two of them *is* a convolution of their coefficients. A
# product with $n$ coefficients is fixed by its values at $n$ points, so there is a way to get it
# with just $n$ multiplications: evaluate both factors, multiply the values, and solve for the
# coefficients. With $E_k$ for the matrix that evaluates $k$ coefficients at the points, and $\odot$
# for multiplying element by element, the product of $g$ and a polynomial $u$ with $r$ coefficients
# is
#
# $$
# E_n^{-1}\,\big((E_3\,g) \odot (E_r\,u)\big) \qquad n = r + 2
# $$
#
# That spreads $r$ numbers out into $r + 2$. Our layer does the reverse: it gathers $r + 2$ inputs
# into $r$ outputs. We met this pair in chapter 03, as a convolution's backward and forward passes,
# and each is the other's transpose.
#
# With $g$ held still, the formula does three things to $u$: apply $E_r$, scale each entry, and
# apply $E_n^{-1}$. Its transpose does the three in reverse order, with each matrix transposed:
#
# $$
# y = \underbrace{E_r^\top}_{\text{OUTPUT}}\big((\underbrace{E_3}_{\text{FILTER}}\,g) \odot
# (\underbrace{(E_n^{-1})^\top}_{\text{INPUT}}\,d)\big)
# $$
#
# In the code, $r$ is `tile`. Our example had $r = 2$, and the docstring's shapes are for $r = 4$.

# %%
show(winograd.evaluation, winograd.row_transforms)

# %%
INPUT, FILTER, OUTPUT = winograd.row_transforms(tile=2)
m = (FILTER @ [1, 1, 2]) * (INPUT @ [1, 2, 3, 4])
print("m =", m, " y =", OUTPUT @ m)

# %% [markdown]
# ### Two dimensions, and many channels
#
# Do the same down the columns. With $r = 4$, a 6×6 tile of inputs gives 4×4 outputs for 36
# multiplications, where im2col needs $16 \times 9 = 144$.

# %% tags=["drawing"]
drawing, steps = panels(4, size=(9.5, 2.9), width_ratios=[10, 6, 6, 4])
tile_colours = np.zeros((10, 10))
tile_colours[:6, :6] += 1
tile_colours[:6, 4:] += 0.4
titles = ["6×6 tiles overlap by 2", "INPUT @ tile", "times FILTER @ g", "OUTPUT @ that"]
contents = [tile_colours, np.ones((6, 6)), np.ones((6, 6)), np.ones((4, 4))]
notes = ["", "36 values", "36 products", "16 outputs"]
for axes, cells, title, note, colours in zip(
    steps, contents, titles, notes, ["Blues", "Blues", "Oranges", "Greens"], strict=True
):
    axes.pcolormesh(cells, cmap=colours, vmin=-0.2, vmax=2, edgecolors="white", linewidth=1)
    axes.set(aspect="equal", xticks=[], yticks=[], xlabel=note, ylim=(len(cells), 0))
    axes.set_title(title, fontsize=10)
figure(drawing, "tiles", "A 6×6 tile is transformed, multiplied place by place, and reduced to 4×4")

# %% [markdown]
# But sums are not free, and the transforms are full of them. Channels save us. An input tile is
# transformed once and then serves all $F$ filters. The sum over the $C$ channels can come *before*
# the output transform, since that is linear. Only the 36 products happen $C \times F$ times, and
# summed over channels they are 36 ordinary matrix products.
#
# Transforming rows and then columns is one matrix too, the *Kronecker product* of the row matrix
# with itself, so the whole method is four products:


# %%
def convolve_by_winograd(x, weights):
    """For a height and width that are multiples of 4."""
    (N, H, W, C), F = x.shape, weights.shape[-1]
    INPUT, FILTER, OUTPUT = winograd.transforms(4, x.dtype)  # (36, 36), (36, 9), (16, 36)
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    tiles = np.stack([padded[:, i : i + H : 4, j : j + W : 4] for i, j in np.ndindex(6, 6)])
    inputs = (INPUT @ tiles.reshape(36, -1)).reshape(36, -1, C)  # (36, tiles, C)
    filters = (FILTER @ weights.reshape(9, -1)).reshape(36, C, F)
    products = inputs @ filters  # (36, tiles, F)
    y = (OUTPUT @ products.reshape(36, -1)).reshape(4, 4, N, H // 4, W // 4, F)
    return y.transpose(2, 3, 0, 4, 1, 5).reshape(N, H, W, F)


for dtype in np.float64, np.float32:
    found = convolve_by_winograd(x.astype(dtype), weights.astype(dtype))
    print(f"{dtype.__name__} error {relative_error(found, layer.forward(x.astype(float))):.0e}")

# %% [markdown]
# It is exact, but it rounds worse: the transforms add large numbers of opposite signs. That gets
# rapidly worse with larger tiles, which is why we stop at 4×4 outputs.
#
# For each tile, im2col costs $144\,CF$ multiplications. Winograd costs $36\,CF$, plus $36^2\,C$
# and $16 \cdot 36\,F$ for the transforms. With $C = F$ it should break even at 17 channels, and
# approach a factor of 4. Does it?

# %% tags=["drawing"]
widths, gains = np.array([8, 16, 32, 64, 128, 256]), []
for width in widths:
    layer, x = Convolution(width, width, bias=False, seed=0), random(8, 28, 28, width)
    before = milliseconds(lambda layer=layer, x=x: layer.forward(x))
    after = milliseconds(lambda layer=layer, x=x: convolve_by_winograd(x, layer.weights.value))
    gains.append(before / after)
drawing, axes = panels(size=(6.5, 3.4))
axes.plot(widths, 144 * widths / (36 * widths + 36**2 + 16 * 36), "--", label="by counting")
axes.plot(widths, gains, "o-", label="measured")
axes.axhline(1, color="0.6", linewidth=1)
axes.set(xscale="log", xlabel="channels, in and out", ylabel="times faster than im2col")
axes.set_xticks(widths, widths)
axes.minorticks_off()
axes.set_ylim(0, 4.5)
axes.legend()
figure(drawing, "winograd", "Winograd's gain over im2col against the number of channels")

# %% [markdown]
# Roughly. The count leaves out memory. A very narrow layer does better than counted, because its
# time goes in copying, and tiles copy the input 2¼ times where im2col copies it 9 times. A wide one
# does worse, because it also has to transform its weights, and write and read its products.
#
# The backward pass needs no new idea. Each step is a matrix product, so its backward pass is a
# product with the transpose, as in chapter 02; where tiles overlap, their gradients add. The
# library's [winograd.py](../tinyyolo/fast/winograd.py) does that, for any image size.
#
# ## Move 3: pool first
#
# Cheaper products help only as far as the time goes on products. Here is where it goes in a plain
# *block*: a convolution by im2col, and the three layers that follow it.


# %%
def block(channels, filters):
    convolution = Convolution(channels, filters, bias=False, seed=0)
    return Network([convolution, BatchNorm(filters), LeakyReLU(), MaxPool()])


def both_ways(layer, x):
    return layer.backward(layer.forward(x, train=True))


plain, x = block(16, 32), random(8, 56, 56, 16)
inputs = [x, *plain.outputs(x)]
spent = {
    type(layer).__name__: milliseconds(lambda layer=layer, x=x: both_ways(layer, x))
    for layer, x in zip(plain.layers, inputs, strict=False)
}
table(["Layer", "ms, forward and backward"], [(name, f"{ms:.1f}") for name, ms in spent.items()])

# %% [markdown]
# The last three do almost no arithmetic, yet together they rival the convolution. Each makes
# several passes over the whole map, and then the pool throws three quarters of it away.
#
# So throw it away first. Once its statistics are known, batch norm is $a z + b$ for each channel.
# If $a > 0$ that keeps values in order, and so does leaky ReLU. The largest going in is then the
# largest coming out:
#
# $$
# \max_i \operatorname{leaky}(a z_i + b) = \operatorname{leaky}\big(a \max_i z_i + b\big)
# $$
#
# Two things need care. The mean and the variance must still come from *all* the values. And a scale
# is learned, so it can turn negative, and then the *smallest* value wins. Break it on purpose:

# %%
z = random(1, 4, 4, 1)
for a in 2, -2:
    usual = MaxPool().forward(LeakyReLU().forward(a * z + 1))
    pooled_first = LeakyReLU().forward(a * MaxPool().forward(z) + 1)
    print(f"a = {a:2}: error {relative_error(pooled_first, usual):.2f}")

# %% [markdown]
# The mend is to negate both that channel's filter and its scale, which changes no result.
#
# Backward, only the pool's winners get a gradient from above, so the leaky slope and batch norm's
# two sums also run on a quarter of the values. Every value, winner or not, still gets a gradient
# through the mean and the variance. But in chapter 04's formula for $dx$, those two terms are a
# straight line in the value itself. That takes just two passes: a multiplication and an addition.
#
# One more habit matters. NumPy is quick only along an array's last axis, and pays a toll each time
# it starts on a new run. A run of 16 channels is mostly toll. Repeat the per-channel vector until
# it spans a whole row of the image:

# %%
gain, out = random(16), np.empty_like(x)
rows, out_rows, row_of_gains = x.reshape(-1, 56 * 16), out.reshape(-1, 56 * 16), np.tile(gain, 56)
print(f"runs of  16: {milliseconds(lambda: np.multiply(x, gain, out=out)):.2f} ms")
print(f"runs of 896: {milliseconds(lambda: np.multiply(rows, row_of_gains, out=out_rows)):.2f} ms")

# %% [markdown]
# [`FusedBlock`](../tinyyolo/fast/block.py) puts all this in one layer, and reuses its memory from
# step to step. `accelerate` swaps it in wherever it finds the library's own layers in this order.
# It shares their parameters, so checkpoints and optimisers never know. A layer that you wrote or
# subclassed is left alone.

# %%
plain.layers[1].scales.value = random(32)  # about half of them negative
fused = accelerate(plain, "cpu", needs_dx=True)
print(f"plain {milliseconds(lambda: both_ways(plain, x)):5.1f} ms")
print(f"fused {milliseconds(lambda: both_ways(fused, x)):5.1f} ms")
plain.to("cpu", np.float64)
dx, expected = (both_ways(route, x.astype(np.float64)) for route in (fused, plain))
print(f"error in dx, in float64: {relative_error(dx, expected):.0e}")
assert relative_error(dx, expected) < 1e-9

# %% [markdown]
# ## Move 4: threads
#
# BLAS spreads a large product over the cores, but our products are now small, and the rest of NumPy
# uses one core. Better to split the *batch*. Darknet already does: it runs a batch in
# `subdivisions`, each with its own batch-norm statistics, and adds their gradients. Those parts
# never talk to each other, so each can have a thread.
#
# Python runs one thread's code at a time, under its global interpreter lock (GIL). But NumPy lets
# go of that lock while it computes, so threads that mostly call NumPy do run together.

# %%
show(Workers)

# %% [markdown]
# The number of subdivisions belongs to the recipe, not to the machine, and their gradients are
# always added in the same order. So more cores change how long you wait, and not what you get. Here
# is everything together, on real training steps of the toy model:

# %%
one_core.restore_original_limits()


def train_briefly(plain, threads):
    """The time of a step, drawing its images included, and a layer's weights after four steps."""
    with threadpool_limits(threads):
        model = tinyyolo.build("v2", device="cpu", plain=plain)
        step = milliseconds(Trainer(model, ToySet()).step, repeats=4)
    return step, model.network.layers[0].weights.value


runs = {
    "plain layers, one thread": train_briefly(True, 1),
    "fast route, one thread": train_briefly(False, 1),
    f"fast route, all cores ({cores()})": train_briefly(False, cores()),
}
reference = runs["plain layers, one thread"][1]
for name, (_, weights) in runs.items():
    print(f"{name}: the weights differ by {relative_error(weights, reference):.0e}")

# %% tags=["drawing"]
drawing, axes = panels(size=(7.5, 2.2))
bars = axes.barh(list(runs), [step for step, _ in runs.values()])
axes.bar_label(bars, fmt="%.0f ms", padding=3)
axes.invert_yaxis()
axes.margins(x=0.12)
axes.set_xlabel("one training step of 16 images (ms)")
figure(drawing, "steps", "The time of a training step on the plain layers and on the fast route")

# %% [markdown]
# The weights differ because of float32 rounding, which Adam magnifies wherever a gradient is
# nearly zero. In float64 the tests find the same weights to nine digits after ten steps.
#
# Two threads fall short of twice the speed, since drawing toy images and the loss's many small
# operations hold the lock.
#
# ### One image has no batch to split
#
# A prediction is often of one image. Left to BLAS, only its products would use every core, and all
# the copying between them would use one. So we cut up each layer instead, and give each thread a
# part to take from start to finish. Batch norm allows it: its statistics are fixed by now, so no
# part waits for another's sums. Here are two ways to cut a 3×3 convolution:
#
# - **By rows.** An output row reads only three input rows. So a thread can take a *band* of rows,
#   if it borrows one row from each neighbouring band.
# - **By channels.** A convolution is a sum over its input channels. So a thread can take some of
#   the channels with their weights, and the threads' results add up.

# %%
layer, x = Convolution(8, 4, bias=False, seed=0), random(1, 12, 12, 8)
whole = layer.forward(x)

top, bottom = layer.forward(x[:, :7]), layer.forward(x[:, 5:])  # 6 rows each, and a borrowed one
by_rows = np.concatenate([top[:, :-1], bottom[:, 1:]], axis=1)  # those two saw false padding
unborrowed = np.concatenate([layer.forward(x[:, :6]), layer.forward(x[:, 6:])], axis=1)

by_channels, half = 0, Convolution(4, 4, bias=False)
for channels in slice(0, 4), slice(4, 8):
    half.weights.value = layer.weights.value[:, :, channels]
    by_channels += half.forward(x[..., channels])

print(f"by rows:              error {relative_error(by_rows, whole):.0e}")
print(f"with no row borrowed: error {relative_error(unborrowed, whole):.0e}")
print(f"by channels:          error {relative_error(by_channels, whole):.0e}")

# %% [markdown]
# Which cut is better? Cut by rows, every thread reads all the weights. Cut by channels, every
# thread writes a map of the full size. It is better to repeat the smaller thing, so we cut by rows
# while a layer's input outnumbers its weights, and otherwise by channels. Maps shrink and weights
# grow along a YOLO network, so it needs both:

# %%
model = tinyyolo.build("yolov2-tiny", device="cpu", plain=True)
pixels = rng.integers(0, 256, (1, 416, 416, 3), np.uint8)
expected = model.forward(pixels)

# %% tags=["drawing"]
convolutions = [layer for layer in model.network.layers if isinstance(layer, Convolution)]
numbers = np.arange(1, len(convolutions) + 1)
drawing, axes = panels(size=(6.5, 3.2))
axes.semilogy(numbers, [np.prod(each.input_shape) for each in convolutions], "o-", label="input")
axes.semilogy(numbers, [each.weights.value.size for each in convolutions], "s-", label="weights")
axes.set(xlabel="convolution of yolov2-tiny, at 416×416", ylabel="numbers", xticks=numbers)
axes.legend()
figure(drawing, "cuts", "The size of each convolution's input, and of its weights")

# %% [markdown]
# [`Prediction`](../tinyyolo/fast/prediction.py) makes that choice for each layer. A third cut, by
# filters, needs no sum, but every thread would transform the same tiles. It serves the wide layers
# that do not use Winograd's method.
#
# A 13×13 map has too few tiles to repay transforming the weights each time, so they are kept from
# one image to the next. That costs memory: 4 times the weights for $r = 4$. So the widest layers
# use $r = 2$, where it is 16/9.

# %%
times = []
for plain, threads in (True, 1), (False, 1), (False, cores()):
    model.to("cpu", plain)
    with threadpool_limits(threads):
        spent = milliseconds(lambda: model.forward(pixels), repeats=6)
        error = relative_error(model.forward(pixels), expected)
    times.append(("plain" if plain else "fast", threads, f"{spent:.0f}", f"{error:.0e}"))
table(["Route", "Threads", "ms for one image", "Error"], times)

# %% [markdown]
# ## How far that goes
#
# The [benchmarks](../docs/benchmarks.md) put all this beside PyTorch and ONNX Runtime, with the
# rows that we lose. Expect us to do best where Winograd's method does: on wide layers, with many
# tiles to each weight.
#
# ## Exercises
#
# 1. **Four for six.** Write `two_outputs`, the first example above, with one elementwise product of
#    four numbers.
# 2. **Winograd backward.** Write `winograd_backward` for one tile, using only transposes.
# 3. **Pool first.** Write `pool_first`, and get the negative scales right.
