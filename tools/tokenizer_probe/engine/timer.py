"""Ends the engine once it has computed for too long. Waiting for a busy machine does not count."""

from __future__ import annotations

import math
import os
import signal
import sys
import threading
import time

if sys.platform == "win32":
    # The exit code of a process that was ended so. Windows has no such timer, so a thread watches the clock.
    RAN_OUT = 0x7E57
    _deadline = math.inf

    def allow(seconds: float) -> None:
        """Zero lifts the limit."""
        global _deadline
        _deadline = time.process_time() + seconds if seconds else math.inf
        if not _watcher.ident:
            _watcher.start()

    def _watch() -> None:
        while time.process_time() < _deadline:
            time.sleep(0.25)
        os._exit(RAN_OUT)

    _watcher = threading.Thread(target=_watch, daemon=True)
else:
    RAN_OUT = -signal.SIGPROF

    def allow(seconds: float) -> None:
        """Zero lifts the limit."""
        signal.setitimer(signal.ITIMER_PROF, seconds)
