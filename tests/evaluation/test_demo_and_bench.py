import json
import time
from types import SimpleNamespace

import cv2
import pytest

from celloc import load_model
from celloc.cli.main import main


def test_the_demo_improves_its_guesses_and_draws_them(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    before, after = (float(printed.split(label)[1].split()[2]) for label in ("Before:", "After:"))
    assert after < 10 < 30 < before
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
