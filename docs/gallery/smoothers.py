"""Local fits, radial bases, and a mixture beside a kernel estimate."""

import matplotlib.pyplot as plt
import numpy as np

import fastkde

rng, nodes = np.random.default_rng(1), np.linspace(0, 1, 400)
x = rng.random(150)
y = np.sin(4 * x) + rng.normal(0, 0.25, 150)
fig, axes = plt.subplots(2, 2, figsize=(9, 6), layout="constrained")

ax = axes[0, 0]
fastkde.KernelRegression(0.2, "epanechnikov").fit(x, y).plot(ax, label="local linear")
ax.plot(
    nodes, fastkde.KernelRegression(0.2, "epanechnikov", degree=0).fit(x, y).predict(nodes), label="Nadaraya-Watson"
)
ax.plot(nodes, np.sin(4 * nodes), "k:", label="truth")
ax.legend()

samples = np.r_[rng.normal(-2, 0.6, 300), rng.gamma(3, 0.7, 700)]
ax = axes[0, 1]
ax.hist(samples, 50, density=True, color="0.85")
fastkde.GaussianMixture(2, random_state=0).fit(samples).plot(ax, label="two Gaussians")
fastkde.KDE().fit(samples).plot(ax, label="KDE")
ax.legend()

for ax, normalize in zip(axes[1], (False, True), strict=True):
    model = fastkde.RBFRegression([0.05, 0.2, 0.55, 0.7, 0.95], 0.06, normalize=normalize).fit(x, y)
    ax.plot(nodes, model.transform(nodes))
    ax.set_title("renormalised radial bases" if normalize else "plain radial bases")
fig.savefig("smoothers.png")
