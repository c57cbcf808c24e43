import sys

import pytest
import yard

import celloc
from celloc.runs.review import Review


@pytest.mark.filterwarnings("error")  # Rerun only warns of data that it cannot log.
def test_a_run_is_recorded_for_rerun(tmp_path):
    chunks = pytest.importorskip("rerun.chunk")
    t_us = yard.times(3)
    yard.review(tmp_path / "report.html", t_us, yard.guesses(t_us), rerun=tmp_path / "run.rrd")
    entities = {chunk.entity_path for chunk in chunks.RrdReader(tmp_path / "run.rrd").stream()}
    assert {"/map/points", "/map/camera", "/map/camera/events", "/map/two_sigma", "/sigma/metres"} <= entities


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "rerun", None)
    with pytest.raises(celloc.InputError, match=r"pip install .*\[rerun\]"):
        Review(celloc.Localizer(yard.MAP, yard.CAMERA, yard.Knowing()), rerun=True)
