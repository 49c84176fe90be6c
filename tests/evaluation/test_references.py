import statistics

import pytest

from rlwm.core.errors import InputError
from rlwm.evaluation.references import (
    PUBLICATIONS,
    Reference,
    atari100k_games,
    human_normalized,
    published_score,
    reference_scores,
)


def test_random_play_is_zero_and_a_human_is_one():
    assert reference_scores("boxing") == Reference(random=0.1, human=12.1)
    assert human_normalized("boxing", 0.1) == 0
    assert human_normalized("boxing", 12.1) == 1
    assert human_normalized("boxing", 3.1) == pytest.approx(3 / 12)


@pytest.mark.parametrize("spelling", ["MsPacman", "Ms. Pac-Man", "ALE/MsPacman-v5"])
def test_a_game_may_be_spelled_in_any_usual_way(spelling):
    assert reference_scores(spelling) == Reference(307.3, 6951.6)


@pytest.mark.parametrize("game", ["tetris", "MinAtar/Breakout-v1", ""])
def test_other_games_have_no_reference(game):
    assert reference_scores(game) is None
    assert human_normalized(game, 1.0) is None
    assert published_score("IRIS", game) is None


def test_every_method_covers_the_26_games_and_no_other():
    assert len(atari100k_games()) == 26
    for method in PUBLICATIONS:
        assert all(published_score(method, game) is not None for game in atari100k_games())
        assert published_score(method, "enduro") is None


@pytest.mark.parametrize(
    ("method", "mean", "median"),
    [
        ("simple", 0.332, 0.134),
        ("IRIS", 1.046, 0.289),
        ("DIAMOND", 1.459, 0.373),
        ("EfficientZero", 1.943, 1.090),
        ("BBF", 2.247, 0.917),
    ],
)
def test_the_table_gives_the_aggregates_that_the_papers_report(method, mean, median):
    scores = [human_normalized(game, published_score(method, game)) for game in atari100k_games()]
    assert statistics.mean(scores) == pytest.approx(mean, abs=1e-3)
    assert statistics.median(scores) == pytest.approx(median, abs=1e-3)


def test_a_mistyped_method_is_refused():
    with pytest.raises(InputError, match="Did you mean 'DreamerV3'"):
        published_score("Dreamer3", "pong")
