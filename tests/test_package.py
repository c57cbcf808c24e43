"""What a user gets from `pip install`."""

import tarfile
import zipfile
from pathlib import Path

from hatchling import build

ROOT = Path(__file__).parents[1]


def test_a_wheel_built_from_the_sdist_holds_the_files_that_are_not_code(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    with tarfile.open(tmp_path / build.build_sdist(str(tmp_path))) as sdist:
        sdist.extractall(tmp_path / "sdist", filter="data")
    monkeypatch.chdir(next((tmp_path / "sdist").iterdir()))
    with zipfile.ZipFile(tmp_path / build.build_wheel(str(tmp_path))) as wheel:
        shipped = {name.removeprefix("celloc/") for name in wheel.namelist()}
    assets = {f"report/assets/{path.name}" for path in (ROOT / "src/celloc/report/assets").iterdir()}
    assert len(assets) >= 3
    ros_files = {"ros/celloc.launch.xml", "ros/celloc.rviz"}
    assert {"methods/fast/weights.safetensors", "py.typed", "__init__.pyi", *assets, *ros_files} <= shipped
