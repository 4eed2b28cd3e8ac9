"""A million samples, and their density with no tuning."""

import matplotlib.pyplot as plt
import numpy as np

import fastkde

rng = np.random.default_rng(0)
turn = 2.6 * np.pi * rng.beta(1.5, 2, 10**6)
arm = turn * np.exp(1j * (turn + np.pi * rng.integers(2, size=10**6)))
samples = np.column_stack([arm.real, arm.imag]) + rng.normal(size=(10**6, 2)) * (0.25 + 0.06 * turn[:, None])

fig, axes = plt.subplots(1, 2, figsize=(8, 3.6), sharex=True, sharey=True, layout="constrained")
fastkde.KDE().fit(samples).plot(axes[1]).set_title("fastkde.KDE().fit(samples).plot()")
axes[0].plot(*samples.T, ",", color="0.2")
axes[0].set(title="1,000,000 samples", xlim=(-9, 14), ylim=(-10, 10))
fig.savefig("million.png")
