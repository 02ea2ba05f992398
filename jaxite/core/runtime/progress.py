"""A line of progress on a terminal or in a notebook, once a run has proved to be long."""

import sys
import time

QUIET_SECONDS = 2.0
REFRESH_SECONDS = 0.2


class Progress:
    def __init__(self, total: int, shown: bool | None) -> None:
        watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        self.total, self.shown = total, watched if shown is None else shown
        self.done = self.failed = 0
        self.start = time.monotonic()
        self.due, self.begun = self.start + (0 if shown else QUIET_SECONDS), False

    def advance(self, done: int, failed: int) -> None:
        self.done, self.failed = self.done + done, self.failed + failed
        now, finished = time.monotonic(), self.done == self.total
        if self.shown and (now >= self.due or (finished and self.begun)):
            line = f"\r{self.done:,} of {self.total:,} replicates in {now - self.start:.0f} s"
            line += f", {self.failed:,} failed" * (self.failed > 0)
            print(line, end="\n" * finished, file=sys.stderr, flush=True)
            self.due, self.begun = now + REFRESH_SECONDS, True
