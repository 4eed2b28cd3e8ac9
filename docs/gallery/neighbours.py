"""kₙ-nearest-neighbour estimates: of a normal, and of two clusters before and after smoothing."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import norm

import fastkde

rng, x = np.random.default_rng(3), np.linspace(-3.5, 3.5, 700)
samples = rng.normal(size=4096)
fig = plt.figure(figsize=(10, 6), layout="constrained")
top, bottom = fig.subfigures(2, height_ratios=(2, 3))
for ax, n in zip(top.subplots(1, 4, sharey=True), (1, 16, 256, 4096), strict=True):
    ax.plot(x, fastkde.knn_density(samples[:n], x), linewidth=1)
    ax.plot(x, norm.pdf(x), "k:")
    ax.set(title=f"n = {n:,}, k = {int(n**0.5)}", ylim=(0, 1))

clusters = np.r_[rng.normal([-2, 0], 1, (500, 2)), rng.normal([2, 1], 0.8, (500, 2))]
grid = fastkde.Grid(np.linspace(-5, 5, 90), np.linspace(-4, 4, 72))
rough = fastkde.knn_density(clusters, grid)
smooth = fastkde.KernelRegression(0.3, degree=0).fit(grid.nodes(), rough.ravel()).predict(grid)
for ax, density, title in zip(
    bottom.subplots(1, 2, subplot_kw={"projection": "3d"}), (rough, smooth), ("two clusters", "smoothed"), strict=True
):
    ax.plot_surface(*np.meshgrid(*grid.axes, indexing="ij"), density, cmap="viridis", rcount=90, ccount=72)
    ax.set(title=title, zlim=(0, rough.max()))
fig.savefig("neighbours.png")
