"""From a class's votes to the distance within which it keeps its majority.

Each radius takes `share`, a lower bound above one half on the class's chance of a vote. All other
classes together then have at most the rest, so the radii of one vote are right or wrong together.
"""

import math

import numpy as np

_EPSILONS = np.geomspace(1e-5, 1, 2000)  # the Gaussian mechanism's bound holds up to 1


def least_share(votes: int, samples: int, confidence: float) -> float:
    """The one-sided bound of Clopper and Pearson."""
    from scipy.special import betaincinv  # slow to import, and a report needs none of it

    return float(betaincinv(votes, samples - votes + 1, 1 - confidence)) if votes else 0.0


def tight_radius(share: float, sigma: float) -> float:
    """In L2, by Cohen, Rosenfeld and Kolter (2019)."""
    from scipy.special import ndtri

    return sigma * float(ndtri(share))


def pixeldp_radius(share: float, sigma: float) -> float:
    """In L2, by Lecuyer et al. (2019): the best privacy level that the lead can pay for."""
    growth = np.exp(_EPSILONS)
    deltas = (share - growth**2 * (1 - share)) / (1 + growth)
    radii = _EPSILONS[deltas > 0] / np.sqrt(2 * np.log(1.25 / deltas[deltas > 0]))
    return sigma * float(radii.max(initial=0))


def laplace_scale(sigma: float) -> float:
    """Of the Laplace noise that has this deviation."""
    return sigma / math.sqrt(2)


def laplace_radius(share: float, sigma: float) -> float:
    """In L1, by Lecuyer et al., under Laplace noise."""
    return laplace_scale(sigma) / 2 * math.log(share / (1 - share))
