"""What a pipeline keeps in a snapshot, and when, so that a restart changes no alert."""

import math
import time

import numpy as np

from latchhmm.atomic import StrPath
from latchhmm.errors import InputError
from latchhmm.forecast.alerting.loop import N_EVENTS
from latchhmm.monitor import snapshot, tracking
from latchhmm.monitor.alerts import TimeForm
from latchhmm.monitor.notices import warn
from latchhmm.monitor.pipeline import Pipeline

SNAPSHOT_SECONDS = 60
# An alert that the snapshot does not know of comes again after a crash, so one is saved sooner:
_SOONEST_SECONDS = 0.25
_MOST_SPENT_SAVING = 0.05  # of the time


def save(pipeline: Pipeline, path: StrPath) -> None:
    """It counts every alert so far as sent."""
    pipeline.end_rebuilding()
    tracker, order, reader = pipeline.tracker, pipeline.order, pipeline.reader
    n_events = int(tracker.totals[N_EVENTS])
    latest, previous, reach = (None if math.isnan(x) else x for x in order.clock.tolist())
    progress = snapshot.Progress(
        events=n_events,
        recent=tracker.recent.tolist(),
        header=reader.header,
        time=reader.clock.latest,
        latest=latest,
        sweep_in=tracker.sweep_at - n_events,
        previous=previous,
        reach=reach,
        time_form=pipeline.alerts.time_form,
        timeless=reader.timeless.waiting,
        doubted=order.doubted.size,
    )
    cases, lines = tracker.cases, pipeline.lines_read.landmarks
    waiting = order.held.followed_by(order.doubted)
    saved = snapshot.Snapshot(progress, cases.keys, cases.numbers, lines, waiting)
    snapshot.write(path, tracker.rows, saved)


def restore(pipeline: Pipeline, path: StrPath) -> None:
    """If another model made the snapshot, the lines that it had read will rebuild its cases."""
    tracker, order, reader = pipeline.tracker, pipeline.order, pipeline.reader
    saved = snapshot.read(path, tracker.rows)
    progress = saved.progress
    has_times = progress.time_form is not None
    pipeline.lines_read.resume(saved.lines, skips=saved.is_own, has_times=has_times)
    reader.earlier_header = progress.header
    if not saved.is_own:
        pipeline.superseded = saved
        return
    reader.clock.latest = progress.time
    reader.timeless.waiting = progress.timeless
    if progress.time_form is not None:
        pipeline.alerts.time_form = TimeForm(*progress.time_form)
    tracker.adopt(saved.keys, saved.numbers)
    tracker.recent = np.array(progress.recent, float)
    tracker.totals[N_EVENTS] = progress.events
    tracker.sweep_at = progress.events + (progress.sweep_in or tracking.SWEEP_AFTER)
    if progress.reach is not None:
        order.clock[:] = np.array([progress.latest, progress.previous, progress.reach], float)
    if saved.waiting is not None and saved.waiting.size:
        n_held = saved.waiting.size - progress.doubted
        order.held = saved.waiting.between(0, n_held)
        order.doubted = saved.waiting.between(n_held, saved.waiting.size)


class Saver:
    """Keeps a snapshot at `path` up to date, unless that is None."""

    def __init__(self, pipeline: Pipeline, path: str | None) -> None:
        self._pipeline, self.path = pipeline, path
        self._saved_at, self._cost, self._wait = time.monotonic(), 0.0, math.inf

    def note_news(self, *, has_read: bool, has_alerted: bool) -> None:
        if has_read or has_alerted:
            self._wait = min(self._wait, SNAPSHOT_SECONDS)
        if has_alerted:
            self._wait = min(self._wait, max(_SOONEST_SECONDS, self._cost / _MOST_SPENT_SAVING))

    def save_if_due(self) -> None:
        if (start := time.monotonic()) - self._saved_at < self._wait:
            return
        self._wait = math.inf
        try:
            self.save()
            self._cost = time.monotonic() - start
        except (OSError, InputError) as error:  # A full disk is no reason to stop alerting.
            warn(f"the snapshot was not saved: {error}")
            self._cost = math.inf
        self._saved_at = time.monotonic()

    def save(self) -> None:
        # Half-rebuilt cases are worth less than the old file.
        if self.path and not self._pipeline.superseded:
            save(self._pipeline, self.path)
