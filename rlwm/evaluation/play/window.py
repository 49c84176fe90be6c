"""A window that shows pictures and reports keys.

It uses Tk, which comes with Python. pygame and pygame-ce overwrite each other, and Dopamine and
Gymnasium each install one of them.
"""

from typing import Any, NamedTuple

from rlwm.core.errors import InputError
from rlwm.core.types import Array

_WITHOUT_A_WINDOW = (
    "To watch without a window, record a video: `rlwm inspect RUN` films the dream, and "
    "`rlwm evaluate RUN --video game.webm` the agent."
)
_COLORS: dict[str, Any] = {"background": "#202024", "foreground": "#ebebeb"}
CLOSE = "escape"


class Keys(NamedTuple):
    """By their lower-case Tk names."""

    struck: list[str]
    """Since the last look, in order."""
    held: frozenset[str]


class Window:
    def __init__(self, title: str, legend: str) -> None:
        try:
            import tkinter
        except ImportError:
            raise InputError(
                "This Python has no Tk, which the play window needs. Install it (python3-tk on "
                f"Debian and Ubuntu, python-tk with Homebrew). {_WITHOUT_A_WINDOW}"
            ) from None
        try:
            self._root = root = tkinter.Tk()
        except tkinter.TclError as error:
            raise InputError(
                f"There is no display to play on ({error}). {_WITHOUT_A_WINDOW}"
            ) from None
        root.withdraw()  # Until there is something to show.
        root.title(title)
        root.resizable(False, False)
        root.configure(background=_COLORS["background"])
        self._image = tkinter.PhotoImage(master=root)
        self._status = tkinter.Label(root, **_COLORS)
        tkinter.Label(root, image=self._image, borderwidth=0).pack()
        self._status.pack()
        tkinter.Label(root, text=legend, padx=8, pady=6, **_COLORS).pack()
        self._struck: list[str] = []
        # By key code, because Shift changes a key's name between its press and its release.
        self._held: dict[int, str] = {}
        root.bind("<KeyPress>", self._press)
        root.bind("<KeyRelease>", lambda event: self._held.pop(event.keycode, None))
        root.bind("<FocusOut>", lambda event: self._held.clear())
        root.protocol("WM_DELETE_WINDOW", lambda: self._struck.append(CLOSE))

    def show(self, picture: Array, status: str) -> None:
        header = f"P6 {picture.shape[1]} {picture.shape[0]} 255 ".encode()
        self._image.configure(data=header + picture.tobytes(), format="ppm")
        self._status.configure(text=status)
        if self._root.state() == "withdrawn":
            self._root.deiconify()
            self._root.focus_force()
        self._root.update_idletasks()

    def keys(self) -> Keys:
        self._root.update()
        struck, self._struck = self._struck, []
        return Keys(struck, frozenset(self._held.values()))

    def close(self) -> None:
        self._root.destroy()

    def _press(self, event: Any) -> None:
        self._held[event.keycode] = event.keysym.lower()
        self._struck.append(event.keysym.lower())
