import json

import cv2

from celloc.cli.main import main


def test_the_demo_improves_its_guesses_and_draws_them(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    before, after = (float(printed.split(label)[1].split()[2]) for label in ("Before:", "After:"))
    assert after < 10 < 30 < before
    assert cv2.imread(str(tmp_path / "before_after.png")).shape[1] >= 2 * 640


def test_bench_accounts_for_a_query_stage_by_stage(capsys):
    assert main(["bench", "--quick", "--json"]) == 0
    figures = {figure["name"]: figure for figure in json.loads(capsys.readouterr().out)["figures"]}
    for name in ("Cold query", "Tracking step"):
        assert set(figures[name]["stage_ms"]) == {"event image", "depth image", "network", "solver"}
    floor = next(iter(figures.values()))["value"]
    assert figures["Cold query"]["limit"] == floor / 20
