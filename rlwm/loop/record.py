"""Keeps run.json true while a run works, and when it stops."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any

from rlwm.core.errors import InputError, RunError
from rlwm.core.files import write_json
from rlwm.loop import provenance
from rlwm.loop.migrations import FORMAT_VERSION
from rlwm.loop.run_folder import SECONDS_BETWEEN_HEARTBEATS, RunFolder


class Record:
    def __init__(self, folder: RunFolder, device: str) -> None:
        self._path = folder.record_path
        self._writing = threading.Lock()
        self._fields: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "state": "running",
            "error": None,
            "host": socket.gethostname(),
            "device": device,
            "versions": provenance.versions(),
            "revision": provenance.revision(),
        }

    def update(self, **fields: Any) -> None:
        with self._writing:
            peak = provenance.peak_memory_bytes()
            self._fields |= {**fields, "peak_memory_bytes": peak, "heartbeat": time.time()}
            write_json(self._path, self._fields)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Beat the heart for the length of the block, then record how it ended."""
        stopped = threading.Event()
        heart = threading.Thread(target=self._beat, args=(stopped,), daemon=True)
        heart.start()
        try:
            yield
        except BaseException as error:
            with contextlib.suppress(RunError):  # The disk may be what failed.
                self.update(**_ending(error))
            raise
        else:
            self.update(state="done")
        finally:
            stopped.set()
            heart.join()

    def _beat(self, stopped: threading.Event) -> None:
        while not stopped.wait(SECONDS_BETWEEN_HEARTBEATS):
            with contextlib.suppress(RunError):  # The next checkpoint will report it.
                self.update()


def _ending(error: BaseException) -> dict[str, str]:
    if isinstance(error, KeyboardInterrupt | SystemExit):
        return {"state": "interrupted"}
    explains_itself = isinstance(error, InputError | RunError)
    return {"state": "failed", "error": str(error) if explains_itself else repr(error)}
