import os
from pathlib import Path

import numpy as np
import pytest

from celloc import Camera, Estimate, InputError
from celloc.evaluation.queries import read_offsets
from celloc.evaluation.result_table import ResultTable
from celloc.evaluation.results import SceneResults, average, change
from celloc.evaluation.scoring import FRAME_SCORE, measure
from celloc.geometry.poses import level_camera, offset_pose, transform
from celloc.methods.base import Matches, Sample

VIEW = Camera(640, 480, 500.0, 500.0, 320.0, 240.0)
T_MAP_TRUE = level_camera([100.0, 50.0, 2.0], 0.7)
POINTS = np.array([[1.0, 0.5, 4.0], [-2.0, 1.0, 8.0]])


def exact_answer(offset, published, pixel_error=(0, 0)):
    matches = Matches(transform(T_MAP_TRUE, POINTS), VIEW.project(POINTS) + pixel_error, np.ones(2), VIEW, 0.25)
    sample = Sample(None, None, VIEW, T_MAP_TRUE, T_MAP_TRUE @ offset_pose(np.array(offset)))
    return np.array(
        measure(sample, Estimate(0, "ok", T_map_camera=T_MAP_TRUE, matches=matches), published), FRAME_SCORE
    )


def records(metres, degrees=1.0):
    made = np.zeros(len(metres), FRAME_SCORE)
    made["metres"], made["degrees"] = metres, np.where(np.isfinite(metres), degrees, np.inf)
    return made


def test_an_exact_answer_scores_zero():
    record = exact_answer([0.3, 0, -1, 0, 0, 0.08], published=False, pixel_error=(3, 4))
    assert record.item() == pytest.approx((0, 0, 0, 1, 5, 7, 0.25, 0), abs=1e-9)


def test_the_published_scoring_charges_an_exact_answer_for_the_unrotated_translation():
    record = exact_answer([0.4, 0, 0, 0, 0, 0.08], published=True)
    assert record["metres"] == pytest.approx(2 * 0.4 * np.sin(0.04))
    assert record["degrees"] < 1e-9 and record["epe_px"] > 1


@pytest.mark.skipif("CELLOC_SAMPLES" not in os.environ, reason="needs the authors' offset lists")
def test_the_published_scoring_gives_the_known_floor_on_the_authors_offsets():
    offsets = read_offsets(next(Path(os.environ["CELLOC_SAMPLES"]).glob("offsets/*thun_00_a*")))
    assert len(offsets) == 119
    assert np.median([exact_answer(row, True)["metres"] for row in offsets]) == pytest.approx(0.028, abs=0.001)


def test_a_frame_without_a_pose_is_a_miss_except_under_the_published_protocol():
    frames = {"m": records([0.01, 0.1, 0.3, np.inf, np.inf])}
    strict, published = (SceneResults("s", False, frames, drops).summary("m") for drops in (False, True))
    assert (strict.cm, strict.indoor_accuracy, strict.accuracy, strict.solved) == pytest.approx((30, 20, 40, 60))
    assert (published.cm, published.accuracy) == pytest.approx((10, 200 / 3))


def test_changes_are_taken_for_each_scene_and_then_averaged():
    pairs = [(0.1, 0.04), (1.0, 1.1), (0.3, 0.24)]
    scenes = [SceneResults("s", False, {"old": records([a] * 9), "new": records([b] * 9)}) for a, b in pairs]
    error, accuracy = (change(scenes, "new", "old", name) for name in ("cm", "accuracy"))
    assert (error.wins, error.scenes, error.mean) == (2, 3, pytest.approx((-60 + 10 - 20) / 3))
    assert (accuracy.wins, accuracy.ties, accuracy.mean) == (1, 2, pytest.approx(100 / 3))
    assert np.isnan(error.interval).all(), "nine frames are too few for an interval"
    assert average(scenes, "old").cm == pytest.approx(140 / 3)


def test_intervals_tell_an_effect_from_noise():
    rng, false_alarms = np.random.default_rng(0), 0
    for _ in range(20):
        old, same, better = rng.lognormal([[-2], [-2], [-2.5]], 0.5, (3, 200))
        scene = SceneResults("s", False, {"old": records(old), "same": records(same), "better": records(better)})
        low, high = change([scene], "same", "old", "cm").interval
        false_alarms += not low < 0 < high
        assert change([scene], "better", "old", "cm").interval[1] < 0
    assert false_alarms <= 3


def test_names_stay_text_in_a_spreadsheet_and_in_markdown(tmp_path):
    table = ResultTable("Results", [{"Model": "=cmd|<b>", "Change": "-1.5"}])
    table.write_csv(tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text().splitlines()[1] == "'=cmd|<b>,-1.5"
    assert r"=cmd\|\<b>" in table.markdown()


@pytest.mark.parametrize("text", ["", "tx,ty\n1,2\n", "tx,ty,tz,rx,ry,rz\n1,2,3\n", "tx,ty,tz,rx,ry,rz\n0,0,0,0,0,nan"])
def test_a_bad_list_of_offsets_is_refused(tmp_path, text):
    (tmp_path / "offsets.csv").write_text(text)
    with pytest.raises(InputError, match="not a list of offsets"):
        read_offsets(tmp_path / "offsets.csv")
