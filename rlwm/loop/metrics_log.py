"""Writes each iteration's figures to metrics.jsonl and for TensorBoard."""

import json
import time
from collections.abc import Mapping, Sequence

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from rlwm.core.files import replacing, write_text
from rlwm.loop.run_folder import RunFolder

Row = Mapping[str, float]


class MetricsLog:
    """Both files follow the checkpoint's history, so a resume neither repeats nor loses a line."""

    def __init__(self, folder: RunFolder) -> None:
        self._lines_path = folder.metrics_path
        self._events_path = folder.tensorboard_path / "events.out.tfevents.rlwm"
        self._written: list[Row] | None = None

    def write(self, history: Sequence[Row]) -> None:
        if history == self._written:
            return
        write_text(self._lines_path, "".join(json.dumps(row) + "\n" for row in history))
        if self._written is not None and history[: len(self._written)] == self._written:
            with self._events_path.open("ab") as file:  # An open TensorBoard follows appends.
                for row in history[len(self._written) :]:
                    RecordWriter(file).write(_event(row).SerializeToString())
        else:
            with replacing(self._events_path) as events:
                for event in (Event(file_version="brain.Event:2"), *map(_event, history)):
                    RecordWriter(events).write(event.SerializeToString())
        self._written = [dict(row) for row in history]


def _event(row: Row) -> Event:
    values = [Summary.Value(tag=name, simple_value=value) for name, value in row.items()]
    return Event(wall_time=time.time(), step=int(row["iteration"]), summary=Summary(value=values))
