"""Days of orders, and ways of storing them and of running commands on them."""

import functools

import numpy as np
import pandas as pd
from click.testing import CliRunner

from driftwatch.cli.main import commands
from tests.support import write


@functools.cache
def days(count=55, first="2024-01-01", rows=300):
    rng, frames = np.random.default_rng(1), []
    for day in pd.date_range(first, periods=count):
        size = rng.poisson(rows)
        price = rng.lognormal(3 + rng.normal(0, 0.02), 0.4, size).round(2)
        columns = {
            "order_id": [f"{day:%y%m%d}-{row:04}" for row in range(size)],
            "created_at": day + pd.to_timedelta(np.sort(rng.integers(0, 86_400, size)), unit="s"),
            "price": price,
            "tax": (price * rng.uniform(0.15, 0.25, size)).round(2),
            "shop": rng.choice(["north", "south", "east"], size, p=[0.5, 0.3, 0.2]),
        }
        frames.append(pd.DataFrame(columns))
    return frames


def dearer(frames):
    return [day.assign(price=day.price * 3) for day in frames]


def joined(frames):
    return pd.concat(frames, ignore_index=True)


def lake(frames, folder, keys="day=%Y-%m-%d"):
    for day in frames:
        write(day, folder / day.created_at.iloc[0].strftime(keys) / "part.parquet")
    return folder


def run(*arguments):
    return CliRunner().invoke(
        commands, list(map(str, arguments)), env={"DRIFTWATCH_DEBUG": "1"}, catch_exceptions=False
    )
