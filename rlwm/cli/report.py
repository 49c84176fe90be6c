"""`rlwm report`."""

import logging
import textwrap
from typing import TYPE_CHECKING, Annotated

import typer

from rlwm.cli.options import AsJson
from rlwm.cli.output import print_json, print_table

if TYPE_CHECKING:
    from rlwm.evaluation.report.analysis import Report
    from rlwm.evaluation.report.tables import Cell

log = logging.getLogger(__name__)

_WIDTH = 100


def report(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...",
            help="Run folders, sweep folders and CSV files with the columns game, run and score. "
            "NAME=PATH names a method, and pools the paths that share the name.",
        ),
    ],
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Also write an HTML page, figures and tables here."),
    ] = None,
    games: Annotated[
        str, typer.Option(metavar="A,B", help="Use only these games; atari100k stands for its 26.")
    ] = "",
    exclude_games: Annotated[str, typer.Option(metavar="A,B", help="Leave these games out.")] = "",
    published: Annotated[
        str,
        typer.Option(metavar="A,B|all|none", help="The published methods to show alongside."),
    ] = "SimPLe,IRIS,DreamerV3,DIAMOND",
    resamples: Annotated[
        int, typer.Option(metavar="N", min=100, max=1_000_000, help="Bootstrap resamples.")
    ] = 20_000,
    as_json: AsJson = False,
) -> None:
    """Compare methods: human-normalised aggregates with intervals, beside published results."""
    from rlwm.evaluation.references import PUBLICATIONS
    from rlwm.evaluation.report.analysis import analyze
    from rlwm.evaluation.report.summary import summary
    from rlwm.loop.layers import local_folder
    from rlwm.loop.results import Source, read_methods

    folder = None if out is None else local_folder(out, "--out")
    sources = [Source.parse(path) for path in paths]
    choices = {"all": list(PUBLICATIONS), "none": []}
    result = analyze(
        *read_methods(sources),
        only_games=_names(games),
        excluded_games=_names(exclude_games),
        published=choices.get(published.lower(), _names(published)),
        resamples=resamples,
    )
    if folder is not None:
        from rlwm.evaluation.report.export import write_report  # Matplotlib is slow to import.

        log.info("Wrote %s", write_report(result, folder, [source.path for source in sources]))
    if as_json:
        print_json(summary(result))
        for note in result.notes:
            log.warning("%s", note.message)
    else:
        _print_report(result)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _print_report(result: "Report") -> None:
    """The aggregates and their caveats come last, where the eye lands."""
    from rlwm.evaluation.report.tables import tables

    for table in reversed(tables(result)):
        print(table.title)
        rows = [table.header, *([_text(cell) for cell in row] for row in table.rows)]
        print_table(rows, align=("<" * table.text_columns).ljust(len(table.header), ">"))
        print(textwrap.fill(table.caption, _WIDTH), end="\n\n")
    for note in result.notes:
        print(f"Note: {note.message}")


def _text(cell: "Cell") -> str:
    if cell is None or isinstance(cell, str):
        return cell or "-"
    return f"{cell.text} {cell.interval}".strip()
