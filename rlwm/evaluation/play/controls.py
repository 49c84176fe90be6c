"""Turns key presses into steps of a session, at a steady rate."""

import time
from typing import TYPE_CHECKING

from rlwm.evaluation.play.keys import action_for, is_game_key
from rlwm.evaluation.play.window import CLOSE, Keys, Window

if TYPE_CHECKING:
    from rlwm.evaluation.play.session import Session
    from rlwm.evaluation.video import Sink

LEGEND = (
    "arrows or WASD: move    space: fire    0-9: action by number\n"
    "T: agent takes over    P: pause    N: next frame\n"
    "X: resync the dream    R: new game    Esc: quit"
)


class Controls:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._paused = self._agent_plays = False
        self._action = 0

    def tick(self, keys: Keys) -> bool:
        """Obey the keys and take at most one step. Returns whether the picture changed."""
        session, struck = self._session, keys.struck
        self._paused ^= struck.count("p") % 2 == 1
        self._agent_plays ^= struck.count("t") % 2 == 1
        if "r" in struck:
            session.restart()
        elif "x" in struck:
            session.resync()
        elif not self._paused or "n" in struck or any(map(is_game_key, struck)):
            # A tap that is over before the next step still counts.
            own = action_for({*struck, *keys.held}, session.action_names)
            self._action = session.agents_action() if self._agent_plays else own
            session.step(self._action)
        else:
            return False
        return True

    def status(self) -> str:
        who = "agent" if self._agent_plays else "you"
        parts = [f"{who}: {self._session.action_names[self._action]}"]
        parts += ["paused"] * self._paused + ["episode over"] * self._session.ended
        return "   |   ".join(parts)


def play(session: "Session", window: Window, fps: float, record: "Sink | None") -> None:
    """Until the window is closed. A recording leaves out the time spent paused."""
    controls, picture, due = Controls(session), session.picture(), time.monotonic()
    while True:
        window.show(picture, controls.status())
        time.sleep(max(0, due - time.monotonic()))
        due = time.monotonic() + 1 / fps
        keys = window.keys()
        if controls.tick(keys):
            picture = session.picture()
            if record:
                record(picture)
        if CLOSE in keys.struck:
            return
