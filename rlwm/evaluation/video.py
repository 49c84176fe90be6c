"""Writes videos that browsers play. The file's suffix chooses the format."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import cv2
from PIL import Image

from rlwm.core import runtime
from rlwm.core.errors import InputError, RunError
from rlwm.core.files import replacing
from rlwm.core.types import Array

# Lossless WebP keeps single pixels exact, but is held in memory; WebM streams to disk.
SUFFIXES = (".webm", ".webp", ".gif")
_MOST_HELD_PIXELS = 500_000_000  # 2 GB
# Pillow's defaults make a game's video about 50 times larger.
_WEBP = {"lossless": True, "method": 1, "quality": 30, "kmax": 0}

Sink = Callable[[Array], None]


def write_video(path: Path, pictures: Iterable[Array], fps: float) -> None:
    """`pictures` are [H, W, 3] uint8, all of one size."""
    with recording(path, fps) as add:
        for picture in pictures:
            add(picture)


@contextlib.contextmanager
def recording(path: Path, fps: float) -> Iterator[Sink]:
    """Yields `add(picture)`. What was added is kept even if the block is interrupted."""
    video = _Stream(path, fps) if path.suffix.lower() == ".webm" else _Animation(path, fps)
    try:
        yield video.add
    finally:
        video.close()


def checked_video_path(path: Path) -> Path:
    """Call this before the work that is to be filmed."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a video's name must end in one of {', '.join(SUFFIXES)}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a video file.")
    existing = next(folder for folder in path.absolute().parents if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(
            f"Cannot write {path}: {existing} is not a writable folder. Choose another."
        )
    return path


class _Stream:
    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._fps = path, fps
        self._writer: cv2.VideoWriter | None = None

    def add(self, picture: Array) -> None:
        if self._writer is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            codec, size = cv2.VideoWriter.fourcc(*"VP80"), picture.shape[1::-1]
            with runtime.banners_hidden():  # OpenCV warns of a codec tag that WebM does not need.
                self._writer = cv2.VideoWriter(str(self._path.absolute()), codec, self._fps, size)
            if not self._writer.isOpened():
                raise RunError(
                    f"Cannot write {self._path}. Check the folder's permissions, and that OpenCV "
                    "has a VP8 encoder, as its wheels on PyPI do."
                )
        self._writer.write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()


class _Animation:
    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._fps = path, fps
        self._images: list[Image.Image] = []

    def add(self, picture: Array) -> None:
        if len(self._images) * picture[..., 0].size > _MOST_HELD_PIXELS:
            raise RunError(
                f"{self._path} ends after {len(self._images):,} frames, all that is held in "
                "memory. Record a longer video as .webm."
            )
        self._images.append(Image.fromarray(picture))

    def close(self) -> None:
        if not self._images:
            return
        with replacing(self._path) as file:
            self._images[0].save(
                file,
                format=self._path.suffix[1:],
                save_all=True,
                append_images=self._images[1:],
                duration=round(1000 / self._fps),
                loop=0,
                **(_WEBP if self._path.suffix.lower() == ".webp" else {}),
            )
