import json
import subprocess
import sys

import pytest

from rlwm.evaluation.references import atari100k_games, human_normalized, published_score
from rlwm.report.analysis import aligned
from rlwm.report.records import Point


def table(**runs_by_game):
    rows = (f"{g},{i},{score}" for g, runs in runs_by_game.items() for i, score in enumerate(runs))
    return "\n".join(["game,run,score", *rows])


def notes(result):
    return {note["kind"]: note["message"] for note in result["notes"]}


def test_the_published_means_by_game_give_the_published_aggregates(score_file, report):
    expected = {"SimPLe": [0.332, 0.134], "IRIS": [1.046, 0.289], "DIAMOND": [1.459, 0.373]}
    files = [
        score_file(table(**{g: [published_score(name, g)] for g in atari100k_games()}), name)
        for name in expected
    ]
    for name, method in report(*files)["methods"].items():
        figures = [method[key]["value"] for key in ("mean", "median")]
        assert figures == pytest.approx(expected[name], abs=0.002)


@pytest.mark.parametrize(
    ("options", "iqms"),
    [
        ([], [0.501, 1.03]),
        (["--exclude-games", "tuning"], [0.261, 0.86]),
        (["--exclude-games", ",".join(atari100k_games()[:8])], [None, None]),
    ],
)
def test_a_published_iqm_is_given_only_for_its_own_games(score_file, report, options, iqms):
    path = score_file(table(**{game: [1] for game in atari100k_games()}))
    published = report(path, *options)["published"]
    assert [published[name]["iqm"]["value"] for name in ("IRIS", "BBF")] == iqms


def test_a_report_imports_neither_tensorflow_nor_matplotlib(score_file):
    code = (
        "import sys; from rlwm.cli.main import main; main(sys.argv[1:]);"
        "sys.exit(bool({'tensorflow', 'matplotlib'} & set(sys.modules)))"
    )
    path = score_file(table(boxing=[12.1]))
    command = [sys.executable, "-c", code, "report", str(path), "--json"]
    done = subprocess.run(command, capture_output=True, check=True)
    assert json.loads(done.stdout)["methods"]["ours"]["mean"]["value"] == 1


def test_methods_and_published_results_are_compared_on_the_shared_games(score_file, report):
    ours = score_file(table(boxing=[6.1, 6.1], pong=[21, 21]))
    theirs = score_file(table(boxing=[0.1, 0.1]), "theirs")
    result = report(ours, theirs)
    assert result["games"] == ["boxing"]
    assert result["methods"]["ours"]["mean"]["value"] == pytest.approx(0.5)
    assert result["probability_of_improvement"]["theirs"]["ours"]["value"] == 0
    simple = result["published"]["SimPLe"]
    on_boxing = human_normalized("boxing", published_score("SimPLe", "boxing"))
    assert simple["mean"]["value"] == pytest.approx(on_boxing)
    assert simple["iqm"]["value"] is None
    assert "theirs has no run on pong" in notes(result)["missing_games"]
    assert "1 of the 26" in notes(result)["subset"]


def test_uneven_runs_and_unknown_games_are_named(score_file, report):
    result = report(score_file(table(boxing=[1, 2], alien=[3, 4], pong=[5], brekout=[9])))
    assert "1 on brekout, pong" in notes(result)["unequal_runs"]
    assert "on brekout, pong" in notes(result)["single_run"]
    assert "brekout (a misspelling of breakout?)" in notes(result)["no_reference"]
    assert result["methods"]["ours"]["iqm"]["low"] is None


def test_what_holds_for_several_methods_is_said_once(score_file, report):
    result = report(*(score_file(table(boxing=[1]), name) for name in ("a", "a b")))
    assert notes(result)["single_run"].startswith("Each of a, a b has a single run")


def test_games_outside_the_benchmark_are_not_compared_with_published_results(score_file, report):
    path = score_file(table(boxing=[1], tennis=[2]))
    assert report(path)["published"]["SimPLe"]["mean"]["value"] is None
    for option in (["--games", "atari100k"], ["--exclude-games", "Tennis"]):
        assert report(path, *option)["published"]["SimPLe"]["mean"]["value"] > 0


def test_mistyped_options_are_refused(score_file, refusal):
    path = score_file(table(boxing=[1]))
    assert "'boxing'" in refusal(path, "--games", "boxng")
    assert "'IRIS'" in refusal(path, "--published", "IRISS")
    assert "does not exist" in refusal(path.with_name("absent.csv"))


def test_a_curve_never_credits_a_score_before_it_was_reached():
    early, late = [Point(10, 0, 1), Point(30, 0, 3)], [Point(20, 0, 5), Point(40, 0, 7)]
    times, scores = aligned([early, late], "real_steps")
    assert times.tolist() == [20, 30, 40]
    assert scores.tolist() == [[1, 3, 3], [5, 5, 7]]
