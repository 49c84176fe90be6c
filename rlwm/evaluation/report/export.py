"""Writes a report into a folder."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from rlwm.core.errors import InputError
from rlwm.evaluation.report import formats
from rlwm.evaluation.report.analysis import Report
from rlwm.evaluation.report.figures import drawings
from rlwm.evaluation.report.page import page
from rlwm.evaluation.report.summary import summary
from rlwm.evaluation.report.tables import curve_table, profile_table, run_table, tables

PAGE = "report.html"
_SUMMARY = "report.json"


def write_report(report: Report, folder: Path, inputs: Sequence[Path] = ()) -> Path:
    """Write every file, replacing an earlier report's and no other. Returns the page's path."""
    earlier = _earlier_files(folder)
    contents = {folder / name: data for name, data in _files(report)}
    sources = {path.resolve() for path in inputs}
    for path in sorted({*contents, *earlier}):
        if path.resolve() in sources or (path.exists() and path not in earlier):
            raise InputError(f"The report would overwrite {path}. Choose another --out folder.")

    names = [path.relative_to(folder).as_posix() for path in contents]
    listing = json.dumps({**summary(report), "files": names}, indent=2) + "\n"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Left in place, a figure of other runs would pass for part of this report.
        for path in earlier:
            path.unlink(missing_ok=True)
        (folder / _SUMMARY).write_text(listing, encoding="utf-8")
    except OSError as error:
        raise InputError(f"--out {folder} cannot be written to: {error.strerror}.") from None
    for path, data in contents.items():
        path.write_bytes(data.encode() if isinstance(data, str) else data)
    return folder / PAGE


def _files(report: Report) -> Iterator[tuple[str, str | bytes]]:
    drawn = drawings(report)
    yield PAGE, page(report, drawn)
    for drawing in drawn:
        yield f"{drawing.name}.png", drawing.png
        yield f"{drawing.name}.pdf", drawing.pdf
    for table in tables(report):
        yield f"{table.name}.csv", formats.to_csv(table)
        yield f"{table.name}.md", formats.to_markdown(table, report.notes)
        yield f"{table.name}.tex", formats.to_latex(table, report.notes)
    for table in (run_table(report), profile_table(report), curve_table(report)):
        if table.rows:
            yield f"{table.name}.csv", formats.to_csv(table)


def _earlier_files(folder: Path) -> list[Path]:
    """The files that the last report in `folder` lists as its own."""
    path = folder / _SUMMARY
    if not path.exists():
        return []
    try:
        names = set(json.loads(path.read_text(encoding="utf-8"))["files"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"The report would overwrite {path}. Choose another --out folder."
        ) from None
    return [file for file in folder.iterdir() if file.name in names]
