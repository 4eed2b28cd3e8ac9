"""The share k/n of n samples that fall in a region concentrates around the region's probability."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import binom

P = 0.7
fig, ax = plt.subplots(figsize=(6, 3), layout="constrained")
for n in (20, 50, 100):
    chances = binom.pmf(np.arange(n + 1), n, P)
    ax.plot(np.arange(n + 1) / n, chances / chances.max(), ".-", label=f"n = {n}")
ax.axvline(P, color="0.5", linestyle=":")
ax.set(xlabel="k / n", ylabel="relative probability", xlim=(0.2, 1))
ax.legend()
fig.savefig("counting.png")
