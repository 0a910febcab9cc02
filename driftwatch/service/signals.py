"""Turn the signals that end a process into a request to stop."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@contextlib.contextmanager
def stop_on_signals(exit_if: Callable[[], bool] = lambda: False) -> Iterator[threading.Event]:
    """An event that the first SIGTERM or SIGINT sets. A second signal acts as it would outside the block.

    While `exit_if` holds there is nothing to lose, and a signal exits with 0 from wherever the block is.
    """
    stop = threading.Event()
    if threading.current_thread() is not threading.main_thread():  # Only the main thread may handle signals.
        yield stop
        return
    previous = {number: signal.getsignal(number) for number in _SIGNALS}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def request_stop(*_: object) -> None:
        restore()
        if exit_if():
            sys.exit(0)
        # The main thread may have been interrupted inside `stop.wait`, holding the lock that `set` needs.
        threading.Thread(target=stop.set).start()

    for number in _SIGNALS:
        signal.signal(number, request_stop)
    try:
        yield stop
    finally:
        restore()
