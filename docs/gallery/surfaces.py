"""Every kind of Gaussian decision surface, at equal priors and at 0.2 against 0.8."""

import matplotlib.pyplot as plt
import numpy as np

import fastkde

APART, TOGETHER = [[1, 3], [5, 3]], [[3, 3], [3, 3]]
CASES = [  # the means, and the variances of class 0. Those of class 1 are 1 and 1.
    (APART, [1, 1]),
    (APART, [5, 5]),
    (APART, [5, 2]),
    (APART, [1, 4]),
    (APART, [3, 0.4]),
    (APART, [4, 1]),
    (TOGETHER, [0.25, 0.25]),
    (TOGETHER, [1, 1]),
]
grid = fastkde.Grid(np.linspace(-4, 12, 241), np.linspace(-4, 10, 211))
fig, axes = plt.subplots(4, 4, figsize=(10, 9.5), layout="constrained")
for place, (means, variances) in enumerate(CASES):
    for row, priors in enumerate(([0.5, 0.5], [0.2, 0.8])):
        model = fastkde.GaussianDiscriminant.from_parameters(means, [np.diag(variances), np.eye(2)], priors)
        ax = fastkde.plot.decision_regions(model, grid=grid, ax=axes[place // 4 * 2 + row, place % 4])
        ax.set(title=f"{model.surface(0, 1).kind}, {priors[0]} / {priors[1]}", xticks=[], yticks=[], aspect=1)
        ax.get_legend().set_visible(place == row == 0)
fig.savefig("surfaces.png")
