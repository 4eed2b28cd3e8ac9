"""Three windows on the same 256 samples, and an estimate in two dimensions."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import norm

import fastkde

rng, x = np.random.default_rng(3), np.linspace(-4, 4, 800)
samples = rng.normal(size=256)
fig, axes = plt.subplots(1, 4, figsize=(11, 2.8), layout="constrained")
for ax, kernel in zip(axes, ("hypercube", "gaussian", "exponential"), strict=False):
    ax.plot(x, fastkde.parzen(samples, x, kernel=kernel))
    ax.plot(x, norm.pdf(x), "k:")
    ax.set(title=kernel, ylim=(0, 0.45))
fastkde.KDE().fit(rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 4096)).plot(axes[3]).set_title("2-D, n = 4,096")
fig.savefig("parzen_windows.png")
