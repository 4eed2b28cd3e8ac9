"""The bandwidth rules: against R, against their definitions, and by their results."""

import io
import json
import sys

import numpy as np
import pytest
from scipy.stats import gaussian_kde, norm

from fastkde import Grid, parzen, progress, select_bandwidth
from fastkde.windows import WINDOWS
from support import clusters

RULES = ["auto", "scott", "silverman", "normal", "sj", "plugin", "lscv", "mlcv"]
CASES = [(rule, d) for rule in RULES for d in (1, 2) if (rule, d) != ("sj", 2)]
Z = norm.ppf((np.arange(1000) + 0.5) / 1000)


def peaks(density):
    return int(((density[1:-1] > density[:-2]) & (density[1:-1] > density[2:])).sum())


@pytest.mark.parametrize(
    ("rule", "key", "tolerance"),
    [
        ("silverman", "bw.nrd0", 1e-12),
        ("normal", "hns", 1e-12),
        ("normal", "Hns", 1e-12),
        ("sj", "bw.SJ_ste", 1e-5),
        ("plugin", "dpik", 1e-6),
        ("plugin", "Hpi", 1e-4),
        ("lscv", "lscv_textbook", 1e-5),
    ],
)
def test_rules_match_r(rule, key, tolerance, dataset, r_values):
    names = [name for name, entries in r_values.items() if key in entries]
    assert names
    for name in names:
        coarse = key == "bw.SJ_ste" and len(dataset(name)) > 1000  # R bins the large sets.
        expected = np.array(r_values[name][key]["value"])
        assert select_bandwidth(dataset(name), rule) == pytest.approx(expected, rel=3e-3 if coarse else tolerance)


@pytest.mark.parametrize(("rule", "d"), [("scott", 1), ("scott", 3), ("silverman", 3)])
def test_rules_match_scipy_with_weights(rule, d):
    x, w = clusters(300, d), np.random.default_rng(0).random(300)
    chosen = select_bandwidth(x, rule, weights=w)
    assert (chosen**2 if d == 1 else chosen) == pytest.approx(gaussian_kde(x.T, rule, w).covariance.squeeze())


@pytest.mark.parametrize(("rule", "d"), CASES)
def test_units_and_offsets(rule, d):
    x = clusters(300, d)
    plain = select_bandwidth(x, rule)
    for scale, shift in ((1e-9, 0), (1e9, 3e9), (1, 1e6)):
        assert select_bandwidth(scale * x + shift, rule) / scale ** min(d, 2) == pytest.approx(plain, rel=1e-5)


@pytest.mark.parametrize(("rule", "d"), CASES)
def test_counts_are_repeated_rows(rule, d):
    x, counts = clusters(150, d).round(1), np.random.default_rng(0).integers(0, 4, 150)
    counted = select_bandwidth(x, rule, weights=counts, weight_type="counts")
    assert counted == pytest.approx(select_bandwidth(np.repeat(x, counts, axis=0), rule), rel=1e-5)


@pytest.mark.parametrize(("rule", "d"), CASES)
def test_equal_and_zero_weights_change_nothing(rule, d):
    x = clusters(100, d)
    weighted = select_bandwidth(np.r_[x, 100 + x[:5]], rule, weights=np.r_[np.full(100, 0.3), np.zeros(5)])
    assert weighted == pytest.approx(select_bandwidth(x, rule), rel=1e-5)


@pytest.mark.parametrize(("rule", "d"), CASES)
def test_flat_data_is_refused(rule, d):
    with pytest.raises(ValueError, match="constant"):
        select_bandwidth(np.full((7, d), 0.1), rule)
    if d > 1:
        with pytest.raises(ValueError, match="collinear"):
            select_bandwidth(np.c_[Z, 3 * Z + 0.1], rule)


@pytest.mark.parametrize("rule", RULES)
def test_a_zero_interquartile_range(rule):
    assert 0 < select_bandwidth([1, 1, 1, 1, 2], rule) < 2


@pytest.mark.parametrize("rule", ["lscv", "mlcv", "auto"])
def test_ties_do_not_draw_the_width_to_zero(rule):
    assert 1 <= select_bandwidth(np.repeat([0, 1, 2, 3], 8), rule) < 2
    columns = np.c_[np.repeat([0, 1, 2, 3], 50), np.random.default_rng(0).normal(size=200)]
    assert select_bandwidth(columns, rule)[0, 0] >= 1 - 1e-12


def criterion(rule, x, h, images=(lambda x: x,)):
    def sums(width):
        return sum(norm.pdf(image(x)[:, None], x, width).prod(axis=2) for image in images)

    others = (sums(h) * (1 - np.eye(len(x)))).sum(axis=1) / (len(x) - 1)
    with np.errstate(divide="ignore"):
        return -np.log(others).mean() if rule == "mlcv" else sums(h * 2**0.5).mean() - 2 * others.mean()


@pytest.mark.parametrize("rule", ["lscv", "mlcv"])
@pytest.mark.parametrize("seed", range(6))
def test_cross_validation_finds_the_global_optimum(rule, seed):
    d = 1 + seed % 2
    x = clusters(40, d, seed)
    chosen = select_bandwidth(x, rule)
    widths = Grid(*[np.geomspace(0.005, 5, 300 if d == 1 else 22)] * d).nodes()
    found = criterion(rule, x, chosen if d == 1 else np.sqrt(chosen.diagonal()))
    assert found <= min(criterion(rule, x, h) for h in widths) + 1e-9


@pytest.mark.parametrize("rule", ["lscv", "mlcv"])
def test_cross_validation_folds_at_a_bound(rule):
    x = np.random.default_rng(1).exponential(size=(80, 1))
    widths = [select_bandwidth(x, rule, bounds=(0, None)), *np.geomspace(0.02, 3, 200)]
    losses = [criterion(rule, x, h, (np.positive, np.negative)) for h in widths]
    assert losses[0] <= min(losses) + 1e-9


@pytest.mark.parametrize(("rule", "d"), CASES)
def test_a_period_joins_the_ends(rule, d):
    x = np.random.default_rng(0).normal(size=(300, d)) * 10
    assert select_bandwidth(x % 360, rule, period=360) == pytest.approx(
        select_bandwidth(x + 180, rule, period=360), rel=1e-4
    )


@pytest.mark.parametrize("rule", ["auto", "sj", "plugin", "lscv"])
def test_a_bound_is_not_mistaken_for_structure(rule):
    x = np.abs(np.random.default_rng(0).normal(size=20_000))
    assert select_bandwidth(x, rule, bounds=(0, None)) > 1.5 * select_bandwidth(x, rule)


@pytest.mark.parametrize("kernel", WINDOWS)
def test_every_window_smooths_alike(kernel):
    grid = np.linspace(-3, 3, 60_001)
    density = parzen([0], grid, select_bandwidth(Z, kernel=kernel), kernel=kernel)
    assert np.sqrt(np.trapezoid(density * grid**2, grid)) == pytest.approx(select_bandwidth(Z), rel=1e-3)


def test_the_hypercube_gets_a_diagonal_matrix():
    assert select_bandwidth(clusters(200, 2), kernel="hypercube")[0, 1] == 0


def test_auto_on_the_marron_wand_mixtures(data_folder):
    rng, ratios = np.random.default_rng(5), []
    frequencies, widths = 2 * np.pi * np.fft.rfftfreq(2**13, 16 / 2**13), np.geomspace(0.004, 0.4, 60)
    for mixture in json.loads((data_folder / "marron_wand.json").read_text())["mixtures"]:
        weights, means, sds = (np.array(mixture[key]) for key in ("weights", "means", "sds"))
        truth = weights @ np.exp(-1j * np.outer(means + 8 - 2**-10, frequencies) - np.outer(sds, frequencies) ** 2 / 2)
        trials = []
        for _ in range(9):
            which = rng.choice(len(weights), 10_000, p=weights)
            x = rng.normal(means[which], sds[which])
            spectrum = np.fft.rfft(np.histogram(x, 2**13, (-8, 8))[0] / len(x))
            damping = np.exp(-(np.outer([select_bandwidth(x), *widths], frequencies) ** 2) / 2)
            errors = (np.abs(spectrum * damping - truth) ** 2).sum(axis=1)
            trials.append(errors[0] / errors.min())
        ratios.append(np.median(trials))
    assert np.exp(np.log(ratios).mean()) < 1.1 and max(ratios) < 1.5


def test_auto_is_steady_on_small_samples():
    widths = np.array([select_bandwidth(x) for x in np.random.default_rng(0).normal(size=(300, 30))])
    assert np.log(widths).std() < 0.2 and widths.min() > 0.2


@pytest.mark.parametrize("n", [300, 300_000])
def test_auto_draws_rounded_data_smoothly(n):
    x = np.random.default_rng(0).normal(0, 4, n).round()
    assert peaks(parzen(x, np.linspace(-7, 7, 1000))) <= 2


@pytest.mark.parametrize("bounds", [None, (0, 50)])
def test_auto_is_not_misled_by_a_cap(bounds):
    x = np.minimum(np.random.default_rng(0).lognormal(3, 0.5, 20_000).round(2), 50)
    assert select_bandwidth(x, bounds=bounds) > 0.5


def test_auto_is_not_misled_by_resampled_rows_or_an_outlier():
    x = np.random.default_rng(0).normal(size=(2000, 2))
    for columns in (x[:, 0], x):
        plain = np.trace(np.atleast_2d(select_bandwidth(columns)))
        for changed in (
            np.repeat(columns, 3, axis=0),
            np.r_[columns, columns.round(6)],
            np.r_[columns, columns[:1] * 0 + 1e5],
        ):
            assert 0.6 < np.trace(np.atleast_2d(select_bandwidth(changed))) / plain < 1.3


@pytest.mark.parametrize("d", [2, 3, 5, 8])
def test_auto_beats_scott_on_clusters(d):
    x, held_out = clusters(2000, d), clusters(2000, d, seed=2)
    assert parzen(x, held_out, log=True).mean() > parzen(x, held_out, "scott", log=True).mean() + 0.05


def test_plugin_in_three_dimensions_nears_the_normal_rule_on_normal_data():
    x = np.random.default_rng(0).normal(size=(4000, 3)) @ [[2, 1, 0], [0, 1, 0.5], [0, 0, 3]]
    ratios = np.linalg.eigvals(np.linalg.solve(select_bandwidth(x, "normal"), select_bandwidth(x, "plugin")))
    assert ratios == pytest.approx(np.ones(3), abs=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "best"}, "rule"),
        ({"rule": "sj"}, "one dimension"),
        ({"weight_type": "often"}, "weight_type"),
        ({"weights": np.full(50, 0.5), "weight_type": "counts"}, "whole-number"),
        ({"bounds": (0, 1)}, "outside the bounds"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        select_bandwidth(clusters(50, 2), **options)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_on_a_terminal_alone(terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "DELAY", 0)
    select_bandwidth(Z, "lscv")
    assert ("bandwidth by lscv" in stream.getvalue()) == terminal
