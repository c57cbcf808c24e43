"""The files that recorders leave, and what reading them holds on to."""

import errno
import gc
import shutil
import tempfile

import psutil
import pytest
from formats.bag_writers import BagWriter, shifted
from formats.writers import CAMERA, make_events, same_events
from mcap.reader import make_reader
from mcap.writer import CompressionType, IndexType, Writer

from celloc import Events, InputError, read_camera, read_events
from celloc.cli.main import main

EVENTS = make_events(2000, seconds=0.6)


def holds_the_events(path):
    return same_events(Events.concatenate(list(read_events(path).packets())), shifted(EVENTS))


MCAP_OPTIONS = {
    "zstd": {},
    "lz4": {"compression": CompressionType.LZ4},
    "noChunking": {"use_chunking": False},
    "noMessageIndex": {"index_types": IndexType.CHUNK},
    "noChunkIndex": {"index_types": IndexType.MESSAGE},
    "noStatistics": {"use_statistics": False},
    "noRepeatedChannels": {"repeat_channels": False, "repeat_schemas": False},
    "noSummary": {
        "index_types": IndexType.NONE,
        **dict.fromkeys(("repeat_channels", "repeat_schemas", "use_statistics", "use_summary_offsets"), False),
    },
}


@pytest.mark.parametrize("option", MCAP_OPTIONS)
def test_each_of_rosbag2s_mcap_options(option, tmp_path):
    plain = BagWriter("mcap").add_events(EVENTS, "evt3").write(tmp_path / "a") / "a.mcap"
    with plain.open("rb") as source, (path := tmp_path / "b.mcap").open("wb") as target:
        messages = [message for _, _, message in make_reader(source).iter_messages()]
        writer = Writer(target, chunk_size=2000, **MCAP_OPTIONS[option])
        writer.start("ros2")
        events = writer.register_channel(
            "/events", "cdr", writer.register_schema("event_camera_msgs/msg/EventPacket", "ros2msg", b"")
        )
        action = writer.register_channel(
            "/action", "cdr", writer.register_schema("nav2_msgs/action/Feedback", "unknown", b"")
        )
        for channel in (action, writer.register_channel("/schemaless", "json", 0)):
            writer.add_message(channel, messages[0].log_time, b"{}", 0)
        # A recorder's threads hand over their messages a little out of order.
        for message in messages[:10] + messages[20:30] + messages[10:20] + messages[30:]:
            writer.add_message(events, message.log_time, message.data, message.log_time)
        writer.finish()
    assert holds_the_events(path)


def test_a_piece_that_the_recorder_did_not_close_is_never_skipped(tmp_path):
    bag = BagWriter("ros1").add_events(EVENTS, "mono")
    bag.write(tmp_path / "run_0.bag", slice(30))
    data = bag.write(active := tmp_path / "run_1.bag.active", slice(30, None)).read_bytes()
    shutil.copy(active, tmp_path / "run_1.bag.orig.active")
    assert holds_the_events(tmp_path)
    place = data.index(b"index_pos=") + len(b"index_pos=")
    active.write_bytes(data[:place] + bytes(8) + data[place + 8 :])
    with pytest.raises(InputError, match="run_1.bag.active.*rosbag reindex"):
        read_events(tmp_path)


def test_a_piece_that_the_metadata_does_not_list_yet_is_read(tmp_path):
    bag = BagWriter("sqlite").add_events(EVENTS, "mono")
    folder = bag.write(tmp_path / "run_0", slice(30))
    (bag.write(tmp_path / "run_1", slice(30, None)) / "run_1.db3").rename(folder / "run_1.db3")
    assert holds_the_events(folder)


@pytest.fixture
def packed(tmp_path):
    return BagWriter("sqlite").add_events(EVENTS, "mono").add_camera().write(tmp_path / "a", compression="FILE")


def test_a_compressed_bag_is_unpacked_once_and_leaves_nothing(packed, tmp_path, monkeypatch):
    copies, copy = [], shutil.copyfileobj
    monkeypatch.setattr(shutil, "copyfileobj", lambda *files: copies.append(copy(*files)))
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    assert read_camera(packed) == CAMERA and holds_the_events(packed)
    assert len(copies) == 1 and not any(scratch.iterdir())


def test_a_full_disk_is_not_called_damage(packed, monkeypatch):
    def fail(*files):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfileobj", fail)
    with pytest.raises(InputError, match="no room to unpack.*TMPDIR"):
        read_events(packed)


@pytest.mark.parametrize("storage", ["ros1", "sqlite", "mcap"])
def test_closing_a_recording_closes_its_bag(storage, tmp_path):
    def is_open():
        return any(str(tmp_path) in file.path for file in psutil.Process().open_files())

    path = BagWriter(storage).add_events(EVENTS, "mono").add_camera().write(tmp_path / "a.bag")
    gc.disable()
    try:
        with read_events(path) as first:
            with read_events(path) as second:
                assert read_camera(events=second) == CAMERA
            assert len(first.window(first.span_us[1])) and is_open()
        assert not is_open()
    finally:
        gc.enable()


def test_inspect_lists_the_topics_that_it_does_not_read(tmp_path, capsys):
    path = BagWriter("ros1").add_events(EVENTS, "mono").add_image("/rgb/image").write(tmp_path / "a.bag")
    assert main(["inspect", str(path)]) == 0
    assert "not read    /rgb/image (ROS 1 bag, sensor_msgs/CompressedImage)" in capsys.readouterr().out
