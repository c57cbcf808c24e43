import csv

import numpy as np
import pytest
from dataset_layouts import CAMERA, DSEC_OFFSET_US, SMALL_CELL, all_events, write_dsec, write_m3ed, write_own
from toy_method import Toy, ToySettings

from celloc import load_model
from celloc.cli.main import main
from celloc.methods.checkpoint import save_model

TOY = ["--method", "toy_method:Toy"]


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    """Scores a toy, which answers with its guess, and gives its frames."""
    monkeypatch.chdir(tmp_path)
    save_model(Toy(ToySettings()), "toy")
    write_own(tmp_path / "drive")

    def run(*flags, status=0):
        assert main(["evaluate", *TOY, "--data", "drive", "--model", "toy", "--out", "out", *flags]) == status
        return [row for row in rows(tmp_path / "out/errors.csv") if row["model"] == "toy"]

    return run


@pytest.mark.parametrize("layout", ["m3ed", "dsec", "own"])
def test_each_layout_goes_from_its_files_to_a_table(tmp_path, layout):
    root, model, out = tmp_path / "data", tmp_path / "model", tmp_path / "out"
    data = ["--data", str(root)]
    if layout == "m3ed":
        for sequence in ("spot_indoor_building_loop", "spot_outdoor_day_penno_short_loop"):
            write_m3ed(root, sequence, poses=300)
    elif layout == "dsec":
        for sequence in ("zurich_city_05_a", "zurich_city_05_b", "thun_00_a"):
            write_dsec(root, sequence)
        data += ["--scene", "thun_00", "zurich_city_05"]
    else:
        write_own(root)
        data = [text for path in root.iterdir() for text in (f"--{path.stem}", str(path))]
    sizes = ["--steps", "2", "--held-out", "2", "--validations", "1", "--trust-frames", "0", "--set", *SMALL_CELL]
    assert main(["train", *data, "--method", "cell", "--out", str(model), *sizes]) == 0
    ceilings = sorted(load_model(path).settings.inputs.ceiling for path in model.rglob("best.safetensors"))
    assert ceilings == {"m3ed": [10, 100], "dsec": [50], "own": [50]}[layout]

    flags = ["--frames", "2", "--protocol", "published" if layout == "m3ed" else "strict"]
    assert main(["evaluate", *data, "--model", str(model), "--out", str(out), *flags]) == 0
    results = [row for row in rows(out / "results.csv") if row["Model"] == str(model)]
    assert [row["Frames"] for row in results] == (["2"] if layout == "own" else ["2", "2", "4"])
    assert all(float(results[-1][column]) > 0 for column in ("Solved %", "EPE mean", "Depth m", "Valid %"))
    assert all((out / name).stat().st_size for name in ("report.html", "curves.png", "results.md", "evaluation.json"))


def test_models_share_their_offsets_and_untrusted_poses_are_scored(evaluate, tmp_path):
    evaluate("--whole", "--model", "toy", "toy#fails_before_us=1050000")
    guess, toy, failing = rows(tmp_path / "out/results.csv")
    assert 30 < float(toy["T cm"]) == float(guess["T cm"]) < 70
    assert (toy["Solved %"], toy["Trusted %"]) == ("100.0", "0.0")
    assert failing["T cm"] == "inf" and 0 < float(failing["Solved %"]) < 50


def test_a_quick_look_is_part_of_the_whole_and_the_seed_matters(evaluate):
    whole, quick, other = (
        {(row["time"], row["metres"]) for row in evaluate(*flags)} for flags in ([], ["--frames", "2"], ["--seed", "1"])
    )
    assert len(quick) == 2 and quick < whole and not other & whole


def test_offsets_come_from_the_authors_folder_and_a_failed_run_loses_nothing(evaluate, tmp_path, capsys):
    offsets = tmp_path / "lists/M3ED/test_RT_seq_drive_5.00_0.50.csv"
    offsets.parent.mkdir(parents=True)
    offsets.write_text("id,tx,ty,tz,rx,ry,rz\n" + "".join(f"{i},0,{i / 10},0,0,0,0\n" for i in range(4)))
    frames = evaluate("--offsets", "lists", "--protocol", "published")
    np.testing.assert_allclose([float(row["metres"]) for row in frames], [0, 0.1, 0.2, 0.3], atol=1e-6)
    assert "with its mistakes" in (tmp_path / "out/results.md").read_text()
    assert evaluate("--offsets", "lists", "--whole", status=2) == frames
    assert "4 offsets for 14 frames" in capsys.readouterr().err


def test_no_model_sees_the_border_at_which_dsec_s_maps_end(tmp_path, monkeypatch):
    write_dsec(tmp_path / "data", "thun_00_a")
    save_model(Toy(ToySettings()), tmp_path / "toy")
    seen, estimate = [], Toy.estimate
    monkeypatch.setattr(Toy, "estimate", lambda self, *query: seen.append(query) or estimate(self, *query))
    data = ["--data", str(tmp_path / "data"), "--scene", "thun_00", "--frames", "1"]
    assert main(["evaluate", *TOY, *data, "--model", str(tmp_path / "toy")]) == 0
    [(events, _, camera, *_)] = seen
    assert camera == CAMERA.cropped(20, 15, 120, 90)
    whole = all_events().between(events.end_us - DSEC_OFFSET_US - 100_000, events.end_us - DSEC_OFFSET_US)
    central = whole[(abs(whole.x - 79.5) < 60) & (abs(whole.y - 59.5) < 45)]
    np.testing.assert_array_equal([events.x + 20, events.y + 15], [central.x, central.y])


def test_fast_has_no_end_point_error_since_it_matches_no_single_points(recording_files, tmp_path):
    assert main(["evaluate", "--data", str(recording_files), "--frames", "1", "--out", str(tmp_path)]) == 0
    fast = rows(tmp_path / "results.csv")[1]
    assert float(fast["T cm"]) < 10 and fast["EPE mean"] == fast["EPE median"] == ""
