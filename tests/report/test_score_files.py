import csv
import gzip
import io
import json
import random

import pytest

from rlwm.cli.main import main
from rlwm.core.errors import InputError
from rlwm.report.score_files import Columns, read_score_file

CLEAN = "game,run,score\nms_pacman,0,1234.5\nms_pacman,1,800\npong,0,-3.25\npong,1,12\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "saved",
    [
        SEMICOLONS,
        SEMICOLONS.replace("1234,5", "1.234,5"),
        SEMICOLONS.replace("1234,5", "1\N{NO-BREAK SPACE}234,5").encode("cp1252"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.upper(),
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("800", "\N{FULLWIDTH DIGIT EIGHT}00"),
        CLEAN.replace("ms_pacman", "MsPacman", 1).replace("ms_pacman", "Ms. Pac-Man"),
        CLEAN.replace("-3", "\N{MINUS SIGN}3"),
        CLEAN.replace("\n", "\n,,\n\n"),
        "My results, final,,\n\n" + CLEAN,
        "Score,Seed,Game\n12,1,pong\n-3.25,0,pong\n800,1,ms_pacman\n1234.5,0,ms_pacman",
    ],
)
def test_a_spreadsheets_file_gives_the_clean_files_result(saved, score_file, report):
    expected = report(score_file(CLEAN))
    assert expected["methods"]["ours"]["games"]["ms_pacman"]["mean"] == 1017.25
    assert report(score_file(saved)) == expected


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("Pong,01,3", "already has run 1 of pong"),
        ("pong,2,nan", "not a finite number"),
        ("pong,2,inf", "not a finite number"),
        ("pong,2,1e999", "not a finite number"),
        ("pong,2,#N/A", "not a finite number"),
        ("pong,2,", "score is empty"),
        ("pong,2,3,5", "more cells than the header"),
        ("pong,mean,4", "'mean' does not look like a run"),
        ("pong,Mittelwert,4", "does not look like a run"),
        ("pong,95% CI,4", "does not look like a run"),
        ("pong,0-1,4", "does not look like a run"),
        ("Mean,0,4", "'Mean' is not a game"),
        ("Human-normalised median,0,4", "is not a game"),
        ('pong,2,"3,5"', "decimal comma"),
        ('pong,2,"1,234"', "could mean 1.234 or 1234"),
    ],
)
def test_a_bad_row_is_refused_by_its_line(row, cause, score_file, refusal):
    message = refusal(score_file(f"{CLEAN}{row}\n"))
    assert "ours.csv, line 6" in message
    assert cause in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("game;run;score\npong;0;1.234\n", "line 2: the score '1.234' could mean"),
        ("game,run,reward\npong,0,1\n", "no column is headed 'score'"),
        ("game,run,score,score\npong,0,1,2\n", "2 columns are headed 'score'"),
        ("game,run,score\n", "no scores"),
        ("game,run,score\npong,a,1\npong,b,2\npong,Std,1", "line 4: 'Std' does not look"),
        ("game,run,score\npong,s0,1\npong,s1,2\npong,moyenne,1", "line 4: 'moyenne' does not"),
        ("game,run,score,notes\nalien,0,1,234", "line 2: the row has more cells"),
        ("game,run,score,episodes\nalien,0,900\nalien,1,1,234.5", "line 3: the row has more"),
        ("game,score,run,by\nalien,900,0,me\nalien,1,234,1", "line 3: the row has more cells"),
        ("method,game,run,score\né,pong,0,1".encode("cp1252"), "Save the file as UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cannot be read"),
        ("method,game,run,score\nppo,pong,0,1\nPPO,pong,1,1", "is 'PPO' the same as 'ppo'"),
        (b"PK\x03\x04", "Save the sheet as CSV"),
    ],
)
def test_a_bad_file_is_refused(content, cause, score_file, refusal):
    assert cause in refusal(score_file(content))


def test_a_method_column_splits_the_file(score_file, report):
    path = score_file("method,game,run,score\nA,boxing,0,0.1\nB,boxing,0,12.1\n")
    assert {k: m["mean"]["value"] for k, m in report(path)["methods"].items()} == {"A": 0, "B": 1}


def test_files_with_one_stem_are_pooled_only_when_told(score_file, report, refusal):
    first = score_file("game,run,score\npong,0,1\n", "a/ours")
    second = score_file("game,run,score\npong,1,2\n", "b/ours")
    assert "NAME=PATH" in refusal(first, second)
    assert report(f"x={first}", f"x={second}")["methods"]["x"]["games"]["pong"]["runs"] == 2


def means(result):
    methods = result["methods"].items()
    return {(name, game): g["mean"] for name, m in methods for game, g in m["games"].items()}


def test_an_algorithm_column_names_methods(score_file, report):
    path = score_file("algorithm,game,seed,score\nppo,pong,0,-9\nours,pong,1,9")
    assert means(report(path)) == {("ppo", "pong"): -9, ("ours", "pong"): 9}


@pytest.mark.parametrize(("title", "a", "b"), [("approach", "old", "new"), ("lr", "0.1", "0.01")])
def test_a_column_that_may_name_methods_must_be_settled(title, a, b, score_file, report, refusal):
    path = score_file(
        f"{title},game,run,score\n{a},pong,0,1\n{a},pong,1,3\n{b},pong,2,5\n{b},pong,3,7"
    )
    assert f"--method-column {title}" in refusal(path)
    assert means(report(path, "--method-column", title)) == {(a, "pong"): 2, (b, "pong"): 6}
    assert means(report(path, "--method-column", "none")) == {("ours", "pong"): 4}
    assert f"Did you mean {title!r}" in refusal(path, "--method-column", f"{title}s")


def test_columns_that_are_not_used_are_named(score_file, capsys):
    path = score_file("game,run,score,episodes,notes\npong,0,1,30,\npong,1,2,10,rerun")
    assert main(["report", str(path), "--resamples", "100"]) == 0
    assert "not used: 'episodes', 'notes'" in capsys.readouterr().err


@pytest.mark.parametrize(
    "content",
    [
        ",seed,game,GameScoreAverage,GameScoreNormalized\n0,71,mspacman,900.0,0.1\n"
        "1,72,mspacman,1100.0,0.1",
        ",GameScoreAverage,GameScoreNormalized,game,seed\n0,900.0,0.1,mspacman,0\n"
        "1,1100.0,0.1,mspacman,55",
    ],
)
def test_bbfs_layouts(content, score_file, report, refusal):
    path, other = score_file(content, "RR8_BBF+n=10"), score_file(CLEAN)
    assert "--score-column: GameScoreAverage, GameScoreNormalized" in refusal(path)
    found = means(report(path, other, "--score-column", "GameScoreAverage"))
    assert (found["RR8_BBF+n=10", "ms_pacman"], found["ours", "ms_pacman"]) == (1000, 1017.25)
    assert "no file has a column" in refusal(other, "--score-column", "GameScoreAverage")


def test_iriss_layout(score_file, report):
    path = score_file('{"MsPacman": [1234.5, 800], "Pong": [-3.25, 12]}', suffix=".json")
    assert report(path) == report(score_file(CLEAN))


def test_dreamerv3s_layout(score_file, report, tmp_path):
    def run(seed, xs, ys):
        return {"task": "atari_boxing", "method": "dreamerv3", "seed": seed, "xs": xs, "ys": ys}

    runs = [
        run("0", [200_000, 392_000, 400_000], [0.1, 10.1, 14.1]),  # The last two count: 12.1.
        run("1", [200_000, 380_000, 400_000], [0.1, 24.1, None]),  # None is that late: 24.1.
        run("2", [4000], [99]),
    ]
    path = score_file(gzip.compress(json.dumps(runs).encode()), "atari100k", ".json.gz")
    result = report(path, "--out", tmp_path / "out")
    assert means(result) == {("dreamerv3", "boxing"): pytest.approx(18.1)}
    assert "left out: run 2 of boxing" in str(result["notes"])
    with (tmp_path / "out" / "curves.csv").open() as file:
        points = {float(row["time"]): float(row["iqm"]) for row in csv.DictReader(file)}
    assert (points[50_000], points[95_000], max(points)) == (0, pytest.approx(1), 100_000)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"Pong": [1, null]}', "score 2 of 'Pong': the score is empty"),
        ('{"Pong": [1, NaN]}', "not a finite number"),
        ('{"Pong": [true]}', "not a finite number"),
        ('{"Pong": [[1, 2]]}', "not a finite number"),
        ('{"Pong": [1], "Pong": [2]}', "appears 2 times"),
        ('{"Pong": [1], "atari_pong": [2]}', "already has run 0 of pong"),
        ('{"Pong": [1], "Boxing": []}', "'Boxing' holds no list"),
        ('{"Pong": [1], "mean": [1]}', "'mean' is not a game"),
        ('{"Pong": [1', "not valid JSON"),
        ("[1, 2]", "entry 1: expected an object"),
        ('[{"game": "pong", "run": 0, "return": 1}]', "--score-column: return"),
        ('[{"task": "pong", "seed": 0, "xs": [1, 2], "ys": [1]}]', "of one length"),
    ],
)
def test_bad_json_is_refused(content, cause, score_file, refusal):
    assert cause in refusal(score_file(content, suffix=".json"))


SPELLINGS = {
    "pong": ["pong", "Pong", "ALE/Pong-v5", "atari_pong"],
    "ms_pacman": ["MsPacman", "Ms. Pac-Man", "atari100k_ms_pacman"],
    "CartPole-v1": ["CartPole-v1"],
}


def random_runs(rng):
    """(method, game, run, score), with scores of every size and precision."""
    return [
        (
            method,
            game,
            str(run),
            round(rng.uniform(-1, 9) * 10 ** rng.randrange(7), rng.randrange(5)),
        )
        for method in rng.sample(["ppo", 'Ünï; b, "c"'], rng.randint(1, 2))
        for game in rng.sample(sorted(SPELLINGS), rng.randint(1, 3))
        for run in range(rng.randint(1, 3))
    ]


def rows_of(runs, rng, spell=float):
    titles = rng.sample(["method", "game", "run", "score"], 4)
    rows = (
        {"method": m, "game": rng.choice(SPELLINGS[g]), "run": r, "score": spell(s)}
        for m, g, r, s in runs
    )
    return [{title: row[title] for title in titles} for row in rows]


def read(path):
    methods = read_score_file(path, Columns()).methods
    return [(m.name, run.game, run.run, run.score) for m in methods for run in m.results]


@pytest.mark.parametrize("seed", range(3))
def test_what_a_program_writes_is_read_exactly(seed, score_file):
    rng = random.Random(seed)
    for _ in range(50):
        runs = random_runs(rng)
        rows, table = rows_of(runs, rng), io.StringIO()
        csv.writer(table).writerows([rows[0], *(row.values() for row in rows)])
        for text, suffix in ((table.getvalue(), ".csv"), (json.dumps(rows), ".json")):
            data = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
            assert read(score_file(rng.choice([bytes, gzip.compress])(data), suffix=suffix)) == runs


@pytest.mark.parametrize("seed", range(3))
def test_what_a_person_saves_is_read_exactly_or_refused_with_the_cause(seed, score_file):
    rng, outcomes = random.Random(seed), []
    for _ in range(200):
        runs, (group, mark) = random_runs(rng), rng.choice([",.", ".,", " ,", "'.", "_.", "_,"])
        marks = str.maketrans({",": group.strip("_"), ".": mark})
        runs = [("ppo", *run[1:]) for run in runs if run[0] == runs[0][0]]
        rows = rows_of(
            runs, rng, lambda score, marks=marks: f"{score:,.4f}".rstrip("0").translate(marks)
        )
        delimiter, quote = rng.choice(",;\t"), rng.choice(['"', ""])
        lines = [[*rows[0], *rng.choice([[], ["notes"]])], *(row.values() for row in rows)]
        text = "\n".join(delimiter.join(f"{quote}{cell}{quote}" for cell in line) for line in lines)
        try:
            assert read(score_file(text)) == runs, text
            outcomes.append("read")
        except InputError as error:
            assert ", line " in str(error)
            assert any(cause in str(error) for cause in ("more cells", "could mean")), text
            outcomes.append("refused")
    assert outcomes.count("read") > 3 * outcomes.count("refused") > 0
