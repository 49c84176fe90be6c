"""Which action the keys that are down stand for."""

import re
from collections.abc import Collection, Sequence

_BUTTONS = {
    **dict.fromkeys(("w", "up"), "UP"),
    **dict.fromkeys(("a", "left"), "LEFT"),
    **dict.fromkeys(("s", "down"), "DOWN"),
    **dict.fromkeys(("d", "right"), "RIGHT"),
    "space": "FIRE",
}
_BUTTON_NAME = re.compile("UP|LEFT|DOWN|RIGHT|FIRE")


def is_game_key(key: str) -> bool:
    return key in _BUTTONS or _is_digit(key)


def action_for(keys: Collection[str], action_names: Sequence[str]) -> int:
    """The action that uses the most of the pressed buttons and no other, or else the first.

    A digit picks an action by its number, which serves games whose actions have no such names.
    """
    for key in sorted(keys):
        if _is_digit(key) and int(key) < len(action_names):
            return int(key)
    pressed = {_BUTTONS[key] for key in keys if key in _BUTTONS}
    needs = [set(_BUTTON_NAME.findall(name.upper())) for name in action_names]
    possible = [action for action, buttons in enumerate(needs) if buttons <= pressed]
    return max(possible, key=lambda action: len(needs[action]), default=0)


def _is_digit(key: str) -> bool:
    return len(key) == 1 and key in "0123456789"
