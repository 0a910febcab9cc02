"""The bundled flights as frames, and a monitor that takes one frame as one day."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

import driftwatch as dw
from driftwatch.cli.demo import flight_days

Fault = Callable[[pd.Series, np.random.Generator], pd.Series]
FAULTS: dict[str, Fault] = {
    "unit": lambda values, rng: values * 1.609,
    "nulls": lambda values, rng: values.where(rng.random(len(values)) >= 0.1),
    "case": lambda values, rng: values.str.swapcase(),
    "join": lambda values, rng: values.sample(frac=1, random_state=rng).set_axis(values.index),
    "zeros": lambda values, rng: values.where(rng.random(len(values)) >= 0.2, 0),
    "stuck": lambda values, rng: values.where(values.isna(), values.median()),
    "+10%": lambda values, rng: (values * 1.1).round(0 if (values.dropna() % 1 == 0).all() else 4),
}


@dataclass(frozen=True)
class Series:
    """Real windows in their true order, and the columns that the faults are planted in."""

    name: str
    windows: list[pd.DataFrame]
    scaled: str
    joined: str
    label: str

    def target(self, fault: str) -> str:
        return {"unit": self.scaled, "nulls": self.scaled, "case": self.label}.get(fault, self.joined)


def flight_series() -> Series:
    columns = ["dep_delay", "arr_delay", "air_time", "distance", "hour", "carrier", "origin", "dest"]
    days = [day.select(columns).to_pandas() for day in flight_days()]
    return Series("flights, January to June", days, "distance", "air_time", "carrier")


def monitor_on(windows: list[pd.DataFrame], **options: object) -> dw.Monitor:
    """Each window becomes a day, whatever its true span."""
    dated = [window.assign(day_=pd.Timestamp("2000-01-01") + pd.Timedelta(days=i)) for i, window in enumerate(windows)]
    return dw.Monitor(pd.concat(dated), time_column="day_", window="1d", **options)


def judge(monitor: dw.Monitor, window: pd.DataFrame) -> dw.WindowResult:
    """The first is a Saturday, like the reference's first, so whole weeks of reference keep the weekdays in step."""
    day = pd.Timestamp("2010-01-02") + pd.Timedelta(days=sum(monitor.status.windows.values()))
    [result] = monitor.update(window.assign(day_=day)) + monitor.flush()
    return result


def caught(series: Series, monitor: dw.Monitor, fault: str, window: pd.DataFrame, rng: np.random.Generator) -> bool:
    """Whether the broken column is the first cause; for a join, which a single pair cannot settle, one of two."""
    name = series.target(fault)
    result = judge(monitor, window.assign(**{name: FAULTS[fault](window[name], rng)}))
    return name in result.cause[: 2 if fault == "join" else 1]
