"""Sets of Atari games, their random, human and published scores, and where each comes from.

`atari_scores.csv` has a row per game: the random and human scores of the 57 standard games, then
each method's mean raw score after 100k steps, on the 26 games of Atari 100k.
"""

import csv
import functools
from collections.abc import Iterable
from importlib.resources import files
from typing import NamedTuple

from rlwm.core.errors import InputError, suggestion
from rlwm.envs.games import canonical_game


class Reference(NamedTuple):
    """The raw scores that count as 0 and as 1 on the human-normalised scale."""

    random: float
    human: float


class Publication(NamedTuple):
    """Whose result a column of the table is, and where its figures were read."""

    credit: str
    source: str
    remark: str = ""


REFERENCE_SOURCE = (
    "DeepMind's DQN Zoo (github.com/google-deepmind/dqn_zoo), "
    "measured with up to 30 no-op starts and a limit of 108,000 frames"
)

TUNING_GAMES = frozenset(
    {
        *("boxing", "breakout", "freeway", "krull", "kung_fu_master", "ms_pacman", "pong"),
        *("seaquest", "riverraid", "time_pilot", "zaxxon", "enduro", "robotank"),
        *("wizard_of_wor", "tutankham", "phoenix"),
    }
)

# These need single runs, so they cannot be worked out from the table or for any subset of games.
# They are computed from the released runs: over all 26 games, and over the 18 test games.
_ON_ALL_GAMES = {
    "SimPLe": {"iqm": 0.130, "optimality_gap": 0.729},
    "DrQ-eps": {"iqm": 0.280, "optimality_gap": 0.631},
    "TWM": {"iqm": 0.459, "optimality_gap": 0.513},
    "IRIS": {"iqm": 0.501, "optimality_gap": 0.512},
    "DreamerV3": {"iqm": 0.487, "optimality_gap": 0.510},
    "STORM": {"iqm": 0.561, "optimality_gap": 0.472},
    "BBF": {"iqm": 1.03},
    "REM": {"iqm": 0.673, "optimality_gap": 0.482},
    "Delta-IRIS": {"iqm": 0.682, "optimality_gap": 0.443},
    "DIAMOND": {"iqm": 0.641, "optimality_gap": 0.480},
    "OC-STORM": {"iqm": 0.577, "optimality_gap": 0.482},
    "Simulus": {"iqm": 0.990, "optimality_gap": 0.412},
}
_ON_TEST_GAMES = {
    "SimPLe": {"iqm": 0.064, "optimality_gap": 0.811},
    "IRIS": {"iqm": 0.261, "optimality_gap": 0.616},
    "BBF": {"iqm": 0.86},
    "DIAMOND": {"iqm": 0.365, "optimality_gap": 0.583},
    "Simulus": {"iqm": 0.72},
}

_IRIS = "results released in github.com/eloialonso/iris"
_REM = "results released in github.com/leor-c/REM"
_TRANSCRIBED = "a third party's transcription of a paper's table"

PUBLICATIONS = {
    "DER": Publication("van Hasselt et al., 2019", _TRANSCRIBED),
    "OTRainbow": Publication("Kielak, 2020", _TRANSCRIBED),
    "SimPLe": Publication("Kaiser et al., 2020", _IRIS, "102,400 steps"),
    "DrQ-eps": Publication("Kostrikov et al., as rerun by Agarwal et al., 2021", _IRIS),
    "MuZero": Publication("Schrittwieser et al., as reported by Ye et al., 2021", _IRIS),
    "EfficientZero": Publication("Ye et al., 2021", _IRIS),
    "TWM": Publication("Robine et al., 2023", "results released in github.com/jrobine/twm"),
    "IRIS": Publication("Micheli, Alonso and Fleuret, 2023", _IRIS),
    "DreamerV3": Publication("Hafner et al., 2023", _REM, "the 2023 version"),
    "STORM": Publication(
        "Zhang et al., 2023",
        "results released in github.com/weipu-zhang/STORM",
        "sticky actions; Freeway is 0 in these runs and 33.5 in published tables",
    ),
    "BBF": Publication(
        "Schwarzer et al., 2023",
        _TRANSCRIBED,
        "its IQMs, known to two decimals, are of the runs at replay ratio 8 that were released in "
        "github.com/google-research/google-research",
    ),
    "REM": Publication("Cohen et al., 2024", _REM),
    "Delta-IRIS": Publication(
        "Micheli et al., 2024", "results released in github.com/vmicheli/delta-iris"
    ),
    "DIAMOND": Publication(
        "Alonso et al., 2024", "results released in github.com/eloialonso/diamond"
    ),
    "OC-STORM": Publication(
        "Zhang et al., 2025",
        "results released in github.com/weipu-zhang/OC-STORM",
        "trained with annotated object masks",
    ),
    "Simulus": Publication(
        "Cohen et al., 2025",
        "results released in github.com/leor-c/Simulus",
        "its IQM on the test games is known to two decimals",
    ),
}


def reference_scores(game: str) -> Reference | None:
    """The game's random and human scores, or None for a game or env that has none."""
    row = _row(game)
    return Reference(row["random"], row["human"]) if row else None


def human_normalized(game: str, score: float) -> float | None:
    """`score` on the scale where random play is 0 and a human is 1, if the game has that scale."""
    reference = reference_scores(game)
    if reference is None:
        return None
    return (score - reference.random) / (reference.human - reference.random)


def published_score(method: str, game: str) -> float | None:
    """The method's mean raw score after 100k steps, or None for a game outside Atari 100k."""
    return _row(game).get(published_name(method))


def published_run_aggregates(method: str, games: Iterable[str]) -> dict[str, float]:
    """The method's `iqm` and `optimality_gap` over exactly these games, where they are known."""
    benchmark = frozenset(atari100k_games())
    known = {benchmark: _ON_ALL_GAMES, benchmark - TUNING_GAMES: _ON_TEST_GAMES}
    return known.get(frozenset(games), {}).get(published_name(method), {})


def published_name(method: str) -> str:
    """The table's spelling of a method that may be typed in any letter case."""
    for name in PUBLICATIONS:
        if name.casefold() == method.strip().casefold():
            return name
    raise InputError(
        f"There are no published scores for {method!r}. {suggestion(method, PUBLICATIONS)}"
    )


def atari100k_games() -> tuple[str, ...]:
    """The 26 games of the Atari 100k benchmark."""
    return tuple(game for game, row in _table().items() if "SimPLe" in row)


def game_set(name: str) -> tuple[str, ...]:
    """The games that `atari100k` or `tuning` stands for. Any other name stands for none."""
    sets = {"atari100k": atari100k_games(), "tuning": tuple(sorted(TUNING_GAMES))}
    return sets.get(name.lower(), ())


def _row(game: str) -> dict[str, float]:
    table = _table()
    try:
        return table.get(game) or table.get(canonical_game(game), {})
    except InputError:  # Not an Atari game.
        return {}


@functools.cache
def _table() -> dict[str, dict[str, float]]:
    text = files("rlwm.evaluation").joinpath("atari_scores.csv").read_text(encoding="utf-8")
    table = {}
    for row in csv.DictReader(text.splitlines()):
        game = row.pop("game")
        table[game] = {column: float(cell) for column, cell in row.items() if cell}
    return table
