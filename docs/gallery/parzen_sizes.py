"""Parzen estimates of a normal, with hₙ = h₁/√n."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import norm

import fastkde

samples, x = np.random.default_rng(3).normal(size=10**6), np.linspace(-3.5, 3.5, 700)
fig, axes = plt.subplots(4, 3, figsize=(8, 6), sharex=True, layout="constrained")
for row, n in zip(axes, (1, 16, 256, 10**6), strict=True):
    for ax, h1 in zip(row, (0.25, 1, 4), strict=True):
        ax.plot(x, fastkde.parzen(samples[:n], x, h1 / np.sqrt(n)), linewidth=1)
        ax.plot(x, norm.pdf(x), "k:", linewidth=1)
        ax.set_title(f"n = {n:,}, h₁ = {h1}", fontsize=10)
fig.savefig("parzen_sizes.png")
