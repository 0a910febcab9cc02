"""A simulated shop, a frame a day, and a monitor that is fed such days."""

import numpy as np
import pandas as pd

import driftwatch as dw

MONDAY = pd.Timestamp("2023-05-01")
DAILY = {"time_column": "at", "window": "1d"}
_DEPOTS = np.array(["north", "south", "east", "west", "harbour"])


def day(number, rows=400, seed=0):
    """Saturdays have half the rows. Each of 150 products belongs to one of 15 aisles."""
    rng = np.random.default_rng([seed, number])
    count = rng.poisson(rows * rng.lognormal(0, 0.03) * (0.5 if number % 7 == 5 else 1))
    product = rng.integers(0, 150, count)
    return pd.DataFrame(
        {
            "at": MONDAY + pd.Timedelta(days=number) + pd.to_timedelta(np.sort(rng.integers(0, 86_400, count)), "s"),
            "receipt": [f"R{number:03}-{line:05}" for line in range(count)],
            "product": np.char.add("p", product.astype(str)),
            "aisle": np.char.add("a", (product * 7 % 15).astype(str)),
            "depot": rng.choice(_DEPOTS, count, p=rng.dirichlet([60, 40, 30, 20, 15])),
            "total": rng.lognormal(3 + rng.normal(0, 0.04), 0.6, count).round(2),
            "weight": rng.gamma(5, 2, count).round(1),
        }
    )


def days(first, last, **how):
    return [day(number, **how) for number in range(first, last)]


def monitor_of(frames, **options):
    return dw.Monitor(pd.concat(frames), **DAILY | options)


def watch(monitor, frames):
    return monitor.update(pd.concat(frames)) + monitor.flush()


def found(result):
    return [(finding.check, *finding.columns) for finding in result.findings]
