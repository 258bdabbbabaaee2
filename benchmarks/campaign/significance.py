"""Tests of upper bounds on means, which are exact for any number of samples."""

import numpy as np
from scipy.special import bdtrc, logsumexp

LEVEL = 1e-9  # of each test, so that a million of them raise a false alarm with a chance of at most 0.001
ROUNDS = (96, 1500, 20_000, 200_000)  # fresh samples at each point that is still under suspicion
SUSPICIOUS = 2.3  # standard errors above the bound
STAKES = 0.99 * 0.5 ** np.arange(8)
SLACK = 1e-9  # relative, for the reference's own rounding


def binomial(samples, bounds):
    """For each row of zeros and ones, the chance of as many ones if their probability were the bound."""
    return bdtrc(samples.sum(axis=1) - 1, samples.shape[1], np.minimum(bounds, 1.0))


@np.errstate(all="ignore")
def betting(samples, bounds):
    """For X >= 0 with a mean of at most B, Π (1 + λ (X / B - 1)) has a mean of at most 1. Markov's inequality
    makes a p-value of its average over some λ."""
    ratios = np.where(samples > 0, samples / (bounds[:, None] * (1 + SLACK)), 0.0)
    wealth = np.log1p(STAKES[:, None, None] * (ratios - 1)).sum(axis=2)
    return np.minimum(np.exp(np.log(len(STAKES)) - logsumexp(wealth, axis=0)), 1.0)


def examine(draw, points, bounds, ledger, check, favourites=0):
    """Test `bounds`, by name and point, on the samples by name that `draw(points)` gives.

    The second round takes the point that looked worst, and the worst of the first `favourites`, whose means
    are returned. Later ones take what still looks too high.
    """
    at, means = np.arange(points.shape[1]), {}
    for round_, count in enumerate(ROUNDS):
        drawn = draw(points[:, at].repeat(count, axis=1))
        samples = {name: drawn[name].reshape(len(at), count) for name in bounds}
        scores = np.full(len(at), -np.inf)
        for name, rows in samples.items():
            bound, mean = bounds[name][at], rows.mean(axis=1)
            p = (binomial if name == "failure" else betting)(rows, bound)
            i = p.argmin()
            words = f"{name} averages {mean[i]:.6g} from {points[:, at[i]].tolist()}, above {bound[i]:.6g}"
            ledger.note(check, p[i] < LEVEL and f"{words} (p = {p[i]:.1g})", len(at))
            if p[i] < LEVEL:
                return means
            with np.errstate(all="ignore"):
                score = (mean - bound) / (rows.std(axis=1) + 0.05 * bound) * count**0.5
            scores = np.fmax(scores, np.where(mean > 0, score, -np.inf))
        if round_ == 0:
            keys = [rows[:favourites].mean(axis=1) for rows in reversed(samples.values())]
            at = np.append(np.lexsort(keys)[-1:], scores.argmax())
            continue
        if round_ == 1 and favourites:
            means = {name: float(rows[0].mean()) for name, rows in samples.items()}
        if scores.max() < SUSPICIOUS:
            break
        at = at[[scores.argmax()]]
    return means
