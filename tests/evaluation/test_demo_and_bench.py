import json
import re
import time
from types import SimpleNamespace

import cv2
import pytest

from celloc import load_model
from celloc.cli.main import main


def test_the_demo_tracks_from_a_rough_guess_and_draws_it(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    guess_cm = float(re.search(r"one guess that is (\d+) cm", capsys.readouterr().out)[1])
    record = json.loads((tmp_path / "run.json").read_text())
    assert record["command"] == "track" and record["score"]["accurate"] >= 0.9
    assert 100 * record["score"]["median_m"] < 10 < 30 < guess_cm
    assert cv2.imread(str(tmp_path / "before_after.png")).shape[1] >= 2 * 640


def test_bench_reports_the_time_that_the_model_takes(monkeypatch, capsys):
    """The clock here moves only while the model works: by 200 ms for each query."""
    clock = SimpleNamespace(seconds=0.0)
    model = type(load_model())
    estimate = model.estimate

    def slow_estimate(*arguments, **options):
        clock.seconds += 0.2
        return estimate(*arguments, **options)

    monkeypatch.setattr(model, "estimate", slow_estimate)
    monkeypatch.setattr(time, "perf_counter", lambda: clock.seconds)
    assert main(["bench", "--quick", "--json"]) == 0
    query, tracking = json.loads(capsys.readouterr().out)["figures"]
    assert query["value"] == pytest.approx(200) and query["trusted"] > 0.5 and "network" in query["stage_ms"]
    # The three windows that count hold at least one query, and at most two each.
    assert 0.25 - 1e-6 <= tracking["value"] <= 1.5 + 1e-6
