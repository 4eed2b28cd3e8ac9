"""Every public job at three sizes, on a kind of data that nothing was tuned to: a bent, heavy-tailed cloud."""

import tempfile
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import sklearn.mixture
import sklearn.neighbors
from KDEpy import FFTKDE
from KDEpy.bw_selection import improved_sheather_jones
from scipy import optimize, special, stats
from scipy.spatial import cKDTree
from sklearn.cluster import KMeans
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from statsmodels.nonparametric.kernel_regression import KernelReg

import fastkde
from cases import covering
from fastkde import KDE, KNNDensity, cli, compat
from harness import Case, Contest, Entrant

H = 0.23


def cloud(n, seed):
    x, noise = np.random.default_rng(seed).standard_t(6, (2, n))
    return np.column_stack([3 * x, 0.8 * noise + 2 * np.sin(x)])


class Jobs:
    """Each job gives our call and its peers. A slow peer runs on a few queries, and is scaled."""

    def __init__(self, n):
        self.n, self.x, self.q = n, cloud(n, 11), cloud(n, 12)
        self.line, self.few = self.x[:, 0].copy(), min(n, 10**7 // n)
        self.y = np.cos(self.x).sum(axis=1) + np.random.default_rng(13).normal(0, 0.3, n)

    def slow(self, evaluate, fit=lambda: None, few=None):
        few = min(self.n, few or self.few)
        return Entrant(lambda: evaluate(fit(), self.q[:few]), scale=self.n / few, setup=fit)

    def scipy_kde(self):
        return {"SciPy": self.slow(lambda kde, q: kde(q.T), partial(stats.gaussian_kde, self.x.T, 0.1))}

    def kd_tree(self, k):
        query = lambda tree, q: tree.query(q, [k], workers=-1 if self.n > 100 else 1)  # noqa: E731
        return {"cKDTree": self.slow(query, partial(cKDTree, self.x, balanced_tree=False), 10**4)}

    def kdepy(self, x, nodes):
        grid = covering(x.reshape(self.n, -1), nodes, 1)
        points = grid.nodes()
        return grid, {"KDEpy": Entrant(lambda: FFTKDE(bw=H).fit(x).evaluate(points))}

    def parzen_at_points(self):
        return partial(fastkde.parzen, self.x, self.q, H), self.scipy_kde()

    def parzen_by_default(self):
        return partial(fastkde.parzen, self.x, self.q), self.scipy_kde()

    def parzen_by_default_on_a_line(self):
        peer = self.slow(lambda kde, q: kde(q[:, 0]), partial(stats.gaussian_kde, self.line))
        return partial(fastkde.parzen, self.line, self.q[:, 0]), {"SciPy": peer}

    def parzen_on_1024_nodes(self):
        grid, peer = self.kdepy(self.line, 1024)
        return partial(fastkde.parzen, self.line, grid, H), peer

    def parzen_on_256_squared(self):
        grid, peer = self.kdepy(self.x, 256)
        return partial(fastkde.parzen, self.x, grid, H), peer

    def dask_on_256_squared(self):
        (grid, peer), blocks = self.kdepy(self.x, 256), da.from_array(self.x, (-(-self.n // 2), 2))
        return lambda: fastkde.parzen(blocks, grid, H).compute(), peer

    def the_command_on_256_squared(self):
        folder = tempfile.TemporaryDirectory()
        np.save(source := Path(folder.name, "x.npy"), self.x)

        def theirs():
            np.savez(Path(folder.name, "q.npz"), FFTKDE(bw=H).fit(np.load(source)).evaluate(256)[1])

        return partial(cli.main, [str(source), "-b", str(H), "-g", "256", "-o", str(source.with_suffix(".npz"))]), {
            "KDEpy": Entrant(theirs)
        }

    def kernel_sum(self):
        peer = self.slow(lambda _, q: rbf_kernel(q, self.x, gamma=0.5 / H**2) @ self.y)
        return partial(fastkde.kernel_sum, self.x, self.q, H, weights=self.y), {"scikit-learn": peer}

    def kth_distance(self):
        return partial(fastkde.kth_distance, self.x, self.q, 7), self.kd_tree(7)

    def knn_estimator(self):
        return lambda: KNNDensity().fit(self.x).pdf(self.q), self.kd_tree(int(self.n**0.5))

    def auto_on_a_line(self):
        return partial(fastkde.select_bandwidth, self.line), {
            "KDEpy ISJ": Entrant(partial(improved_sheather_jones, self.line[:, None]))
        }

    def scott(self):
        return partial(fastkde.select_bandwidth, self.x, "scott"), {
            "SciPy": Entrant(partial(stats.gaussian_kde, self.x.T))
        }

    def kde_pdf(self):
        return lambda: KDE(H).fit(self.x).pdf(self.q), self.scipy_kde()

    def kde_cdf(self):
        peer = self.slow(lambda _, q: special.ndtr((q[:, :1] - self.line) / H).mean(axis=1))
        return lambda: KDE(H).fit(self.line).cdf(self.q[:, 0]), {"SciPy ndtr": peer}

    def kde_ppf(self):
        peer = partial(optimize.brentq, lambda x: special.ndtr((x - self.line) / H).mean() - 0.9, -99, 99, xtol=1e-7)
        return lambda: KDE(H).fit(self.line).ppf(0.9), {"SciPy brentq": Entrant(peer)}

    def kde_sample(self):
        peer = Entrant(partial(stats.gaussian_kde(self.x.T).resample, self.n))
        return partial(KDE(H).fit(self.x).sample, self.n), {"SciPy": peer}

    def gaussian_kde(self):
        return lambda: compat.gaussian_kde(self.x.T, 0.1)(self.q.T), self.scipy_kde()

    def kernel_density(self):
        fit = partial(sklearn.neighbors.KernelDensity(bandwidth=H).fit, self.x)
        peer = self.slow(lambda model, q: model.score_samples(q), fit)
        return lambda: compat.KernelDensity(bandwidth=H).fit(self.x).score_samples(self.q), {"scikit-learn": peer}

    def kernel_regression(self):
        peer = self.slow(
            lambda _, q: KernelReg(self.y, self.x, "cc", bw=[2 * H] * 2).fit(q), few=max(2, self.few // 10)
        )
        return lambda: fastkde.KernelRegression(2 * H).fit(self.x, self.y).predict(self.q), {"statsmodels": peer}

    def rbf_regression(self):
        def theirs():
            centres = KMeans(50, n_init=1, max_iter=30).fit(self.x[: 2**13]).cluster_centers_
            return Ridge(1e-8).fit(rbf_kernel(self.x, centres), self.y).predict(rbf_kernel(self.q, centres))

        return lambda: fastkde.RBFRegression(50, 0.7).fit(self.x, self.y).predict(self.q), {
            "scikit-learn": Entrant(theirs)
        }

    def bayes_classifier(self):
        labels = self.y > 0
        peer = self.slow(
            lambda models, q: [model(q.T) for model in models],
            lambda: [stats.gaussian_kde(self.x[labels == j].T) for j in (0, 1)],
        )
        return lambda: fastkde.BayesClassifier(KDE(H)).fit(self.x, labels).predict_proba(self.q), {"SciPy": peer}

    def gaussian(self):
        peer = Entrant(lambda: stats.multivariate_normal(self.x.mean(axis=0), np.cov(self.x.T)).logpdf(self.q))
        return lambda: fastkde.Gaussian().fit(self.x).logpdf(self.q), {"SciPy": peer}

    def mixture(self):
        ours, theirs = (kind(3, random_state=0) for kind in (fastkde.GaussianMixture, sklearn.mixture.GaussianMixture))
        return lambda: ours.fit(self.x).predict(self.q), {
            "scikit-learn": Entrant(lambda: theirs.fit(self.x).predict(self.q))
        }

    def discriminant(self):
        def run(kind):
            return kind().fit(self.x, self.y > 0).predict_proba(self.q)

        return partial(run, fastkde.GaussianDiscriminant), {
            "scikit-learn": Entrant(partial(run, QuadraticDiscriminantAnalysis))
        }


def contest(job, n):
    ours, peers = getattr(Jobs(n), job)()
    return Contest(Entrant(ours), peers)


JOBS = list(vars(Jobs))[list(vars(Jobs)).index("parzen_at_points") : list(vars(Jobs)).index("discriminant") + 1]
TOUR = [
    Case("tour", f"{job.replace('_', ' ')}, n = {n:,}", 2 if n == 10**6 else 1, partial(contest, job, n))
    for job in JOBS
    for n in (100, 10**4, 10**6)
]
