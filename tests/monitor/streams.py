"""Streams, and ways of running them, for the tests of this package."""

import contextlib
import itertools
import threading

import numpy as np
import pandas as pd

from driftwatch.monitor import requests
from driftwatch.monitor.journal import Action
from driftwatch.monitor.store import Store
from driftwatch.monitor.watch import Watch
from driftwatch.options import WatchOptions


def pieces(frame, size):
    return [frame.iloc[start : start + size] for start in range(0, len(frame), size)]


def ragged(frame, seed, count):
    cuts = np.sort(np.random.default_rng(seed).integers(0, len(frame), count))
    return [frame.iloc[start:stop] for start, stop in itertools.pairwise([0, *cuts, len(frame)])]


def stamped(frame, start, seconds_apart):
    return frame.assign(at=pd.date_range(start, periods=len(frame), freq=f"{seconds_apart}s"))


def replay(monitor, batches):
    return [result for batch in batches for result in monitor.update(batch)] + monitor.flush()


def dicts(results):
    return [result.to_dict() for result in results]


def openings(results):
    """The indices of the windows at which an incident opened."""
    since = [None] + [result.incident and result.incident.since for result in results]
    return [index for index, (before, now) in enumerate(itertools.pairwise(since)) if now not in (None, before)]


def watch(reference, source, **options):
    return Watch(reference, source, WatchOptions.parse(options))


def run(reference, source, stop=None, **options):
    return list(watch(reference, source, **options).run(stop or threading.Event()))


def stored(folder):
    with contextlib.closing(Store(folder)) as store:
        return list(store.windows())


def send(folder, kind, *columns, **more):
    return requests.send(folder, Action(kind, list(columns), **more))
