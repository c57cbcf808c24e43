import sys

import pytest
import yard

import celloc
from celloc.report.viewer import Viewer


@pytest.mark.filterwarnings("error")  # Rerun only warns of data that it cannot log.
def test_a_run_is_recorded_for_rerun(tmp_path):
    chunks = pytest.importorskip("rerun.chunk")
    localizer = celloc.Localizer(yard.MAP, yard.CAMERA, yard.Knowing())
    viewer = Viewer(localizer, tmp_path / "run.rrd")
    for t_us in yard.times(3):
        viewer.show(localizer.localize(yard.window(t_us), yard.true_pose(t_us)), yard.window(t_us))
    viewer.close()
    entities = {chunk.entity_path for chunk in chunks.RrdReader(tmp_path / "run.rrd").stream()}
    assert {"/map/points", "/map/camera", "/map/camera/events", "/map/two_sigma", "/sigma/metres"} <= entities


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "rerun", None)
    with pytest.raises(celloc.InputError, match=r"pip install .*\[rerun\]"):
        Viewer(celloc.Localizer(yard.MAP, yard.CAMERA, yard.Knowing()))
