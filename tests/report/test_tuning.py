import json

import numpy as np
import pytest

from rlwm.cli.main import main
from rlwm.cluster.sweep_plan import plan_sweep
from rlwm.config.layers import file_layers, find_experiment, override_layer
from rlwm.evaluation.references import TUNING_GAMES, reference_scores
from rlwm.report.statistics import plainly_behind, tuning_score

GAMES = sorted(TUNING_GAMES)


def raw(game, normalized):
    random, human = reference_scores(game)
    return random + normalized * (human - random)


def test_the_tuning_score_holds_each_game_within_bounds():
    # -1 counts as 0 and 7 as 2, so the factors are 0.05, 0.5 and 2.05.
    assert tuning_score(np.array([-1, 0.45, 7])) == pytest.approx((0.05 * 0.5 * 2.05) ** (1 / 3))


def test_the_shipped_sweep_is_the_16_tuning_games():
    runs = plan_sweep([*file_layers(find_experiment("tuning")), override_layer(())])
    assert sorted(run.experiment.env.game for run in runs) == GAMES
    assert len(GAMES) == 16


@pytest.mark.parametrize(
    ("games", "share", "behind"), [(6, 0.8, {"b"}), (5, 0.8, set()), (6, 0.6, set())]
)
def test_a_variant_is_behind_only_on_enough_shared_games(games, share, behind):
    # On the shared games a has 1.0 and b 0.7. The games that only a has would put it last.
    ahead = {(game, 0): raw(game, 0.95 if game in GAMES[:6] else 0) for game in GAMES}
    trailing = {(game, 0): raw(game, 0.65) for game in GAMES[:games]}
    assert plainly_behind({"a": ahead, "b": trailing}, share) == behind


def test_a_report_scores_each_variant_on_its_own_games_and_compares_on_shared_ones(
    tmp_path, capsys
):
    rows = [f"base,{game},0,{raw(game, 0.45 if game in GAMES[:8] else 1.95)}" for game in GAMES]
    rows += [f"stopped,{game},0,{raw(game, 0.2)}" for game in GAMES[:8]]
    scores = tmp_path / "scores.csv"
    scores.write_text("\n".join(["method,game,run,score", *rows]))
    arguments = ["report", str(scores), "--games", "tuning", "--resamples", "100"]
    assert main([*arguments, "--json", "--out", str(tmp_path / "report")]) == 0
    methods = json.loads(capsys.readouterr().out)["methods"]
    figures = [method["tuning_score"]["value"] for method in methods.values()]
    assert figures == pytest.approx([(0.5 * 2) ** 0.5, 0.25])
    assert "Tuning scores" in (tmp_path / "report" / "report.html").read_text()
    assert main(arguments) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["stopped", "8", "0.250", "0.50"] in lines


def test_other_games_have_no_tuning_score(tmp_path, capsys):
    scores = tmp_path / "scores.csv"
    scores.write_text("game,run,score\npong,0,1\nalien,0,500")
    assert main(["report", str(scores), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["methods"]["scores"]["tuning_score"] is None


@pytest.mark.parametrize(
    ("games", "cause"), [("[pong, alien]", "alien is not"), ("[pong, boxing]", "sweep of 2")]
)
def test_stopping_early_needs_enough_tuning_games(games, cause, tmp_path, capsys):
    arguments = [f"grid.env.game={games}", "--stop-behind", "0.8", "--out", str(tmp_path)]
    assert main(["sweep", "tuning", *arguments]) == 2
    assert cause in capsys.readouterr().err
