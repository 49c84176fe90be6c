"""Results on stdout, as plain text that reads the same on a terminal and in a pipe."""

import json
from collections.abc import Iterable, Sequence
from typing import Any


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2))


def print_table(rows: Iterable[Sequence[str]], align: str = "") -> None:
    """Columns two spaces apart. `align` has `<` or `>` for each column; the default is `<`."""
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    sides = align.ljust(len(widths), "<")
    for row in table:
        cells = (
            f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)
        )
        print("  ".join(cells).rstrip())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
