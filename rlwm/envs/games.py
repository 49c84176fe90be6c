"""The names of the Atari games, read without loading the emulator."""

import functools
import re
from importlib.util import find_spec
from pathlib import Path

from rlwm.core.errors import InputError, suggestion

# These ROMs ship with ale-py but need two players; loading one ends the process.
_TWO_PLAYER_ONLY = frozenset({"combat", "joust", "maze_craze", "warlords"})
_ID_DECORATION = re.compile(r"^ale/|(-ram)?(noframeskip|deterministic)?-v\d+$")


@functools.cache
def game_names() -> tuple[str, ...]:
    """Every playable game, by its ROM name."""
    package = find_spec("ale_py")
    if package is None or package.origin is None:
        raise InputError("ale-py is not installed. Reinstall rlwm to get it.")
    roms = (Path(package.origin).parent / "roms").glob("*.bin")
    return tuple(sorted({rom.stem for rom in roms} - _TWO_PLAYER_ONLY))


def canonical_game(name: str) -> str:
    """The ROM name behind `pong`, `Ms. Pac-Man`, `ALE/Pong-v5` or `PongNoFrameskip-v4`."""
    letters = _letters(_ID_DECORATION.sub("", name.strip().lower()))
    by_letters = {_letters(game): game for game in game_names()}
    if letters in by_letters:
        return by_letters[letters]
    if letters in map(_letters, _TWO_PLAYER_ONLY):
        raise InputError(f"{name!r} needs two players. `rlwm list games` shows the others.")
    raise InputError(
        f"{name!r} is not an Atari game. {suggestion(letters, game_names())} "
        "`rlwm list games` shows them all."
    )


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name)
