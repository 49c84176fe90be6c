"""`rlwm report`."""

import logging
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rlwm.cli.options import AsJson
from rlwm.cli.output import print_json, print_table
from rlwm.core.errors import InputError

if TYPE_CHECKING:
    from rlwm.report.records import Note
    from rlwm.report.sources import Source
    from rlwm.report.tables import Cell, Table

log = logging.getLogger(__name__)

_WIDTH = 100
_PUBLISHED = "SimPLe,IRIS,DreamerV3,DIAMOND,BBF"
_RESAMPLES = 20_000


def report(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...",
            help="Run folders, sweep folders and score files: CSV with the columns game, run and "
            "score, or JSON. NAME=PATH names a method, and pools the paths that share the name.",
        ),
    ],
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Also write an HTML page, figures and tables here."),
    ] = None,
    games: Annotated[
        str,
        typer.Option(
            metavar="A,B", help="Use only these games. atari100k and tuning stand for theirs."
        ),
    ] = "",
    exclude_games: Annotated[str, typer.Option(metavar="A,B", help="Leave these games out.")] = "",
    references: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The scores that count as 0 and 1, for envs other than Atari: CSV with the "
            "columns game, low and high.",
        ),
    ] = None,
    published: Annotated[
        str,
        typer.Option(metavar="A,B|all|none", help="The published methods to show alongside."),
    ] = _PUBLISHED,
    resamples: Annotated[
        int, typer.Option(metavar="N", min=100, max=1_000_000, help="Bootstrap resamples.")
    ] = _RESAMPLES,
    score_column: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For a file whose scores are not headed `score`."),
    ] = None,
    method_column: Annotated[
        str,
        typer.Option(
            metavar="A,B|none", help="The columns of a score file that tell its methods apart."
        ),
    ] = "",
    models: Annotated[
        bool,
        typer.Option(
            "--models",
            help="Compare inspected world models, not scores. A PATH may be an inspection.json.",
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Compare methods with each other and with published results.

    Gives scores by game, normalised aggregates and probabilities of improvement, with intervals.
    """
    from rlwm.config.layers import local_folder
    from rlwm.evaluation.references import PUBLICATIONS
    from rlwm.report.analysis import analyze
    from rlwm.report.scales import read_references
    from rlwm.report.score_files import Columns
    from rlwm.report.sources import Source, read_methods
    from rlwm.report.tables import summary, tables

    folder = None if out is None else local_folder(out, "--out")
    sources = [Source.parse(path) for path in paths]
    if models:
        chosen = any((games, exclude_games, references, score_column, method_column))
        if chosen or (published, resamples) != (_PUBLISHED, _RESAMPLES):
            raise InputError(
                "The options that choose games, columns, references, published methods and "
                "resamples apply to scores. Leave them out with --models."
            )
        _report_models(sources, folder, as_json)
        return
    choices = {"all": list(PUBLICATIONS), "none": []}
    result = analyze(
        *read_methods(sources, Columns(score_column, _names(method_column))),
        only_games=_names(games),
        excluded_games=_names(exclude_games),
        published=choices.get(published.lower(), _names(published)),
        reference_file=None if references is None else read_references(references),
        resamples=resamples,
    )
    if folder is not None:
        from rlwm.report.export import write_report

        inputs = [source.path for source in sources] + ([references] if references else [])
        log.info("Wrote %s", write_report(result, folder, inputs))
    if as_json:
        _print_json(summary(result), result.notes)
    else:
        # The aggregates and their caveats come last, where the eye lands.
        _print_tables(reversed(tables(result)), result.notes)


def print_tuning_scores(folder: Path) -> None:
    """Those of a sweep's variants, if it is on the tuning games."""
    from rlwm.report.analysis import analyze
    from rlwm.report.sources import Source, read_methods
    from rlwm.report.tables import tuning_table

    table = tuning_table(analyze(*read_methods([Source(folder)]), resamples=_RESAMPLES))
    if table.rows:
        print()
        _print_tables([table], ())


def _report_models(sources: Sequence["Source"], folder: Path | None, as_json: bool) -> None:
    from rlwm.report.models import model_summary, model_table, read_models

    models, notes = read_models(sources)
    if folder is not None:
        from rlwm.report.export import write_model_report

        write_model_report(models, notes, folder, [source.path for source in sources])
        log.info("Wrote the table to %s", folder)
    if as_json:
        _print_json(model_summary(models, notes), notes)
    else:
        _print_tables([model_table(models)], notes)


def _print_json(figures: dict[str, Any], notes: Sequence["Note"]) -> None:
    print_json(figures)
    for note in notes:
        log.warning("%s", note.message)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _print_tables(tables: Iterable["Table"], notes: Sequence["Note"]) -> None:
    for table in tables:
        print(table.title)
        rows = [table.header, *([_text(cell) for cell in row] for row in table.rows)]
        print_table(rows, align=("<" * table.text_columns).ljust(len(table.header), ">"))
        print(textwrap.fill(table.caption, _WIDTH), end="\n\n")
    for note in notes:
        print(f"Note: {note.message}")


def _text(cell: "Cell") -> str:
    if cell is None or isinstance(cell, str):
        return cell or "-"
    return f"{cell.text} {cell.details}".strip()
