from dataset_layouts import SMALL_CELL, write_own

from celloc import load_model
from celloc.cli.main import main


def test_the_study_makes_every_table_and_figure_and_resumes(tmp_path, capsys):
    out = tmp_path / "study"
    sizes = ["--steps", "1", "--long-steps", "2", "--batch-size", "1", "--held-out", "1", "--frames", "1"]
    sizes += ["--trust-frames", "0", "--choose-by", "loss"]
    command = ["study", "--data", str(write_own(tmp_path / "drive")), "--out", str(out), *sizes, "--set", *SMALL_CELL]
    assert main(command) == 0
    report = (out / "study.md").read_text()
    assert all(f"## Table {number}:" in report for number in ("I", "II", "III", "IV", "V", "VI", "VII", "VIII"))
    assert len(list(out.glob("figure-*.png"))) == 3
    settings = {path.parts[-3]: load_model(path).settings for path in out.glob("runs/*/*/best.safetensors")}
    assert len(settings) == 8 and len(set(settings.values())) == 7

    capsys.readouterr()
    next(out.glob("scores/drive/median-*")).unlink()
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert "Training" not in printed and printed.count("Scoring") == 1
    assert (out / "study.md").read_text().split("## Table VIII")[0] == report.split("## Table VIII")[0]
