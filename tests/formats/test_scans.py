import json

import numpy as np
import pytest
from formats.bag_writers import EPOCH_US, BagWriter
from formats.scan_writers import DRIVERS, add_cloud, add_livox

from celloc import InputError
from celloc.cli.main import main
from celloc.formats.scans.read import read_scans

RNG = np.random.default_rng(0)
POINTS = RNG.uniform(-20, 20, (240, 3)).astype(np.float32)
SECONDS = np.linspace(0, 0.099, 240)
INTENSITY = np.arange(240, dtype=np.float32)
SWEEP = (POINTS, SECONDS, INTENSITY)


def assert_is_sweep(scans, index, t_us):
    for scan in (scans[index], list(scans)[index]):
        assert np.array_equal(scan.points, POINTS)
        assert np.array_equal(scan.intensity, INTENSITY)
        assert np.abs(scans.t_us[index] - t_us + 1e6 * (scan.offsets_s - SECONDS)).max() < 2


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("storage", ["ros1", "sqlite", "mcap"])
def test_each_drivers_points_get_their_true_times(tmp_path, driver, storage):
    bag = BagWriter(storage)
    for index in range(3):
        add_cloud(bag, EPOCH_US + 100_000 * index, SWEEP, driver)
    scans = read_scans(bag.write(tmp_path / "drive.bag"))
    assert (len(scans), scans.frame) == (3, "lidar")
    assert_is_sweep(scans, 2, EPOCH_US + 200_000)


@pytest.mark.parametrize("driver", ["hesai", "velodyne", "ouster"])
def test_a_simulators_clock_that_starts_at_zero(tmp_path, driver):
    bag = add_cloud(add_cloud(BagWriter("mcap"), 200_000, SWEEP, driver), 300_000, SWEEP, driver)
    assert_is_sweep(read_scans(bag.write(tmp_path / "drive")), 0, 200_000)


@pytest.mark.parametrize(("storage", "package"), [("ros1", "livox_ros_driver"), ("mcap", "livox_ros_driver2")])
def test_livox_messages(tmp_path, storage, package):
    bag = add_livox(BagWriter(storage), EPOCH_US, SWEEP, package)
    scans = read_scans(add_livox(bag, EPOCH_US + 100_000, ([], [], []), package).write(tmp_path / "drive.bag"))
    assert_is_sweep(scans, 0, EPOCH_US)
    assert len(scans[1].points) == 0


def test_an_organized_big_endian_cloud_with_padded_rows(tmp_path):
    bag = add_cloud(BagWriter("mcap"), EPOCH_US, SWEEP, "ouster", rows=4, row_padding=6, order=">")
    assert_is_sweep(read_scans(bag.write(tmp_path / "drive")), 0, EPOCH_US)


def test_missing_echoes_stray_times_and_repeated_stamps_are_dropped(tmp_path):
    points, seconds = POINTS.copy(), SECONDS.copy()
    points[1], points[2], seconds[3] = np.nan, 0, 4.29
    bag = BagWriter("mcap")
    for t_us in (EPOCH_US, EPOCH_US, EPOCH_US + 100_000):
        add_cloud(bag, t_us, (points, seconds, INTENSITY), "ouster")
    scans = read_scans(bag.write(tmp_path / "drive"))
    assert scans.t_us.tolist() == [EPOCH_US, EPOCH_US + 100_000]
    assert scans[1].intensity.tolist() == [0, *range(4, 240)]


def test_an_unfilled_time_field_gives_no_times(tmp_path):
    bag = add_cloud(BagWriter("mcap"), EPOCH_US, (POINTS, 0 * SECONDS, INTENSITY), "hesai")
    assert read_scans(bag.write(tmp_path / "drive"))[0].offsets_s is None


def test_a_cloud_that_is_shorter_than_it_says_is_refused(tmp_path):
    bag = add_cloud(BagWriter("mcap"), EPOCH_US, SWEEP)
    bag.messages[0][2].width = 2**31
    with pytest.raises(InputError, match="drive: .*shorter than its size says"):
        read_scans(bag.write(tmp_path / "drive"))[0]


def test_one_of_several_topics_is_named_and_inspected(tmp_path, capsys):
    bag = add_cloud(add_cloud(BagWriter("mcap"), EPOCH_US, SWEEP, topic="/front"), EPOCH_US, SWEEP, topic="/rear")
    path = bag.write(tmp_path / "drive")
    with pytest.raises(InputError, match="2 choices of scans: /front, /rear"):
        read_scans(path)
    assert main(["inspect", f"{path}#/rear", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["kind"], facts["count"], facts["points"], facts["point_times"]) == ("scans", 1, 240, True)
    assert main(["inspect", str(path)]) == 0
    assert "/rear" in capsys.readouterr().out


def test_files_keep_their_points_times(tmp_path):
    header = "FIELDS x y z intensity t\nSIZE 4 4 4 4 4\nTYPE F F F F U\nWIDTH 240\nPOINTS 240\nDATA binary\n"
    records = np.rec.fromarrays([*POINTS.T, INTENSITY, np.rint(SECONDS * 1e9).astype("<u4")])
    (tmp_path / "1700000000.000000000.pcd").write_bytes(header.encode() + records.tobytes())
    assert_is_sweep(read_scans(tmp_path), 0, EPOCH_US)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("times.txt", "1.5e+00\n1.6e+00\n9\n"),
        ("timestamps.txt", "1970-01-01 00:00:01.500000000\n1970-01-01 00:00:01.6\n"),
    ],
)
def test_kittis_lists_give_numbered_scans_their_times(tmp_path, name, text):
    (tmp_path / "data").mkdir()
    for index in range(2):
        np.ones((1, 4), np.float32).tofile(tmp_path / f"data/{index:06}.bin")
    (tmp_path / name).write_text(text)
    assert read_scans(tmp_path / "data").listed_times().tolist() == [1_500_000, 1_600_000]
