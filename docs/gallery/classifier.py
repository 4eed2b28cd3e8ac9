"""A Bayes classifier on kernel densities, with its regions and its densities as surfaces."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons

import fastkde

X, y = make_moons(600, noise=0.2, random_state=0)
model = fastkde.BayesClassifier().fit(X, y)
fig = plt.figure(figsize=(10, 4), layout="constrained")
fastkde.plot.decision_regions(model, X, y, ax=fig.add_subplot(121))
fastkde.plot.decision_regions(model, surfaces=True, ax=fig.add_subplot(122, projection="3d"))
fig.savefig("classifier.png")
