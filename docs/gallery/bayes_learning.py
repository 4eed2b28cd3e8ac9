"""The posterior of a mean sharpens as samples arrive."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import norm

import fastkde

rng, x = np.random.default_rng(2), np.linspace(-3, 4, 700)
model = fastkde.BayesianGaussian(covariance=1, prior_mean=-1, prior_covariance=1)
fig, ax = plt.subplots(figsize=(6, 3), layout="constrained")
ax.plot(x, norm.pdf(x, -1), "k:", label="prior")
for more in (1, 4, 15, 80):
    model.partial_fit(rng.normal(2, 1, more))
    posterior = norm(model.posterior_mean_[0], np.sqrt(model.posterior_covariance_[0, 0]))
    ax.plot(x, posterior.pdf(x), label=f"n = {model.n_samples_seen_:.0f}")
ax.set(xlabel="mean (the truth is 2)", ylabel="posterior density")
ax.legend()
fig.savefig("bayes_learning.png")
