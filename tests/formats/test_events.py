"""The same events read back from every format."""

import h5py
import numpy as np
import pytest
from formats import writers
from formats.bag_writers import shifted
from formats.writers import CAMERA, EVENT_WRITERS, SIZE, START_US, make_events, same_events

from celloc import Events, InputError, read_camera, read_events
from celloc.formats import recording
from celloc.formats.containers import table
from celloc.formats.description import describe
from celloc.formats.events.dsec import write_events

# Enough for several pages, RAW blocks and blocks of text.
EVENTS = make_events(130_000)


def everything(source):
    return Events.concatenate(list(source.packets()))


@pytest.mark.parametrize("name", EVENT_WRITERS)
def test_every_format_gives_the_same_events(name, tmp_path):
    EVENT_WRITERS[name](tmp_path / name, EVENTS)
    source = read_events((tmp_path / name).rename(tmp_path / f"été à #1 {name.upper()}"))
    assert source.span_us == (EVENTS.t_us[0], EVENTS.t_us[-1])
    assert source.size in (SIZE, None)
    for end_us in START_US + np.array([990_000, 450_000, 30_000, -5, 1_050_000, 9_000_000]):
        window = source.window(end_us)
        assert window.end_us == end_us
        assert same_events(window, EVENTS.between(end_us - 100_000, end_us))
    assert same_events(everything(source), EVENTS)


def test_dsec_offset_is_added_once_after_widening(tmp_path):
    path, offset = tmp_path / "events.h5", 36_607_300_656
    writers.hdf5(path, events__x=[1], events__y=[2], events__p=[1], events__t=np.array([4e9], "u4"), t_offset=offset)
    assert read_events(path).span_us == (offset + 4 * 10**9,) * 2


def test_written_file_has_dsecs_millisecond_index(tmp_path):
    write_events(tmp_path / "events.h5", (EVENTS[first : first + 9999] for first in range(0, len(EVENTS), 9999)))
    with h5py.File(tmp_path / "events.h5") as file:
        t, index = file["events/t"][:], file["ms_to_idx"][:]
    assert np.array_equal(index, np.searchsorted(t, 1000 * np.arange(t[-1] // 1000 + 2)))


def test_failed_write_keeps_the_earlier_file(tmp_path):
    write_events(path := tmp_path / "events.h5", [EVENTS[:10]])
    with pytest.raises(InputError, match="order of time"):
        write_events(path, [EVENTS[50:60], EVENTS[:5]])
    assert same_events(everything(read_events(path)), EVENTS[:10])


def test_first_query_reads_a_small_part_of_an_indexed_file(tmp_path, monkeypatch):
    count, read, getitem = 8_000_000, [], h5py.Dataset.__getitem__
    pixels = np.zeros(count, np.uint8)
    writers.hdf5(tmp_path / "long.h5", t=np.arange(count, dtype="u4") * 10, x=pixels, y=pixels, p=pixels)
    monkeypatch.setattr(h5py.Dataset, "__getitem__", lambda *args: read.append(part := getitem(*args)) or part)
    assert len(read_events(tmp_path / "long.h5").window(50_000_000)) == 10_000
    assert sum(part.size for part in read) < 0.06 * 4 * count


def test_m3ed_cameras_follow_their_events(tmp_path):
    right = CAMERA.cropped(3, 4, *SIZE)
    writers.m3ed(path := tmp_path / "flight_data.h5", EVENTS[:100])
    writers.m3ed(path, EVENTS[100:300], right, "right")
    assert len(everything(read_events(path))) == 100
    assert read_camera(events=read_events(path)) == CAMERA
    assert read_camera(events=read_events(f"{path}#right")) == right == read_camera(f"{path}#right")
    with pytest.raises(InputError, match="prophesee/left, prophesee/right"):
        read_events(f"{path}#middle")


def test_aedat_streams_must_be_chosen(tmp_path):
    writers.aedat4(path := tmp_path / "stereo.aedat4", [EVENTS[:10], EVENTS[10:50]])
    with pytest.raises(InputError, match="2 choices of events: 0, 1.*stereo.aedat4#0"):
        read_events(path)
    assert same_events(everything(read_events(f"{path}#1")), EVENTS[10:50])


@pytest.mark.parametrize(("name", "wrap_us"), [("events_td.dat", 1 << 32), ("evt2.raw", 1 << 34)])
def test_clocks_that_wrap_are_unwrapped(name, wrap_us, tmp_path):
    events = make_events(500, start_us=wrap_us - 500_000)
    wrapped = Events(events.t_us % wrap_us, events.x, events.y, events.on)
    EVENT_WRITERS[name](tmp_path / name, wrapped)
    assert same_events(everything(read_events(tmp_path / name)), events)


def test_evt3_vectors_triggers_and_a_glitch_of_the_clock(tmp_path):
    # The first word reads "% ", as a line of the header would.
    words = [0x2025, 0x8005, 0x6001, 0x0007, 0x3820, 0x4801, 0x4001, 0x5080, 0xA001, 0x8004, 0x8005, 0x6002, 0x2003]
    (tmp_path / "a.raw").write_bytes(b"% evt 3.0\n% system_ID 48\n" + np.array(words, "<u2").tobytes())
    source = read_events(tmp_path / "a.raw")
    expected = Events([20481] * 4 + [20482], [32, 43, 44, 63, 3], [7] * 5, [1, 1, 1, 1, 0])
    assert same_events(everything(source), expected) and source.size == (1280, 720)


@pytest.mark.parametrize("name", ["evt2.raw", "events_td.dat"])
def test_a_start_time_in_the_header_is_added(name, tmp_path):
    EVENT_WRITERS[name](path := tmp_path / name, EVENTS[:10])
    path.write_bytes(b"% t0 500\n% \n" + path.read_bytes())
    assert np.array_equal(everything(read_events(path)).t_us, EVENTS.t_us[:10] + 500)


def test_a_unit_can_be_stated(tmp_path):
    np.savez(tmp_path / "a.npz", t=EVENTS.t_us * 1000, x=EVENTS.x, y=EVENTS.y, p=EVENTS.on)
    assert read_events(f"{tmp_path}/a.npz#ns,640x480").span_us == (EVENTS.t_us[0], EVENTS.t_us[-1])


@pytest.mark.parametrize("name", ["plain.h5", "metavision.csv"])
def test_nanoseconds_from_zero_are_not_taken_for_microseconds(name, tmp_path):
    events = EVENTS[::5]
    EVENT_WRITERS[name](tmp_path / name, Events(1000 * events.t_us, events.x, events.y, events.on))
    with pytest.raises(InputError, match="smaller unit.*#ns"):
        read_events(tmp_path / name)
    assert read_events(f"{tmp_path / name}#ns").span_us == (events.t_us[0], events.t_us[-1])


def test_times_that_float32_has_rounded_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", (writers.xytp(EVENTS[:100]) + [0, 0, 50_000, 0]).astype(np.float32))
    with pytest.raises(InputError, match="float32.*3.91 ms"):
        read_events(tmp_path / "a.npy")


def test_slight_disorder_is_sorted_and_a_reset_clock_is_refused(tmp_path):
    jitter = np.random.default_rng(0).integers(-2000, 2000, len(EVENTS))
    events = Events(EVENTS.t_us + jitter, EVENTS.x, EVENTS.y, EVENTS.on)
    EVENT_WRITERS["plain.h5"](tmp_path / "jitter.h5", events)
    assert same_events(everything(read_events(tmp_path / "jitter.h5")), events.in_order())
    EVENT_WRITERS["plain.h5"](tmp_path / "reset.h5", Events.concatenate([EVENTS, EVENTS]))
    with pytest.raises(InputError, match="reset.h5.*jump back"):
        read_events(tmp_path / "reset.h5")


def test_a_long_silence_is_skipped(tmp_path):
    events = Events([0, 10**15, 10**15 + 1], [1, 2, 3], [1, 2, 3], [1, 0, 1])
    EVENT_WRITERS["plain.h5"](tmp_path / "a.h5", events)
    assert same_events(everything(read_events(tmp_path / "a.h5")), events)


def test_a_window_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "MAX_WINDOW_EVENTS", 1000)
    EVENT_WRITERS["plain.h5"](tmp_path / "a.h5", EVENTS)
    with pytest.raises(InputError, match="More than 1,000 events"):
        read_events(tmp_path / "a.h5").window(START_US + 500_000)


def test_long_text_loses_no_event_to_disorder(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_BLOCK_BYTES", 1 << 16)
    events, path = EVENTS[::5], tmp_path / "events.csv"
    by_polarity = np.argsort(events.on, kind="stable")
    for order in (by_polarity, np.random.default_rng(0).permutation(len(events))):
        EVENT_WRITERS["metavision.csv"](path, events[order])
        assert np.array_equal(everything(read_events(path)).t_us, events.t_us)

    events.t_us[len(events) // 2] = events.t_us[0]
    EVENT_WRITERS["metavision.csv"](path, events)
    source = read_events(path)
    assert len(everything(source)) == len(events) - 1 and source.stray_count == 1


def test_a_new_time_high_zeroes_the_low_bits(tmp_path):
    words = [0x8001, 0x6FFF, 0x0005, 0x2001, 0x8001, 0x2001, 0x8002, 0x2002, 0x6001, 0x2003]
    writers.raw(tmp_path / "a.raw", "EVT3", np.array(words, "<u2").tobytes())
    assert everything(read_events(tmp_path / "a.raw")).t_us.tolist() == [8191, 8191, 8192, 8193]


@pytest.mark.parametrize(("name", "shift_us"), [("evt3.raw", 8_187_904), ("evt2.raw", 8_192_064)])
def test_metavisions_time_shift_is_told_and_not_applied(name, shift_us, tmp_path):
    EVENT_WRITERS[name](tmp_path / name, Events([8_192_100, 8_300_000], [1, 2], [1, 2], [0, 1]))
    facts = describe(tmp_path / name)
    assert (facts["t_start_us"], facts["time_shift_us"]) == (8_192_100, shift_us)


def test_imu_words_are_passed_over(tmp_path):
    words = writers.evt2_words(EVENTS[:500]).reshape(-1, 2)
    imu = np.tile([0xD << 28, *[0xF << 28] * 5], (500, 1))
    writers.raw(tmp_path / "a.raw", "EVT2", np.hstack([words, imu]).astype("<u4").tobytes())
    assert same_events(everything(read_events(tmp_path / "a.raw")), EVENTS[:500])


STRAYS = {
    "a second in the past": ([40_000], -(10**6)),
    "first of a page": ([1 << 15], -(10**6)),
    "last of all": ([69_999], -(10**6)),
    "left from the last run": (range(5), 600 * 10**6),
    "first of a packet, in the future": ([5000], 10**7),
}


@pytest.mark.parametrize("name", ["plain.h5", "events_td.dat", "lz4.aedat4"])
@pytest.mark.parametrize("kind", STRAYS)
def test_strays_are_left_out_and_counted(kind, name, tmp_path):
    rows, error_us = STRAYS[kind]
    good = EVENTS[:70_000]
    t_us = good.t_us.copy()
    t_us[list(rows)] += error_us
    EVENT_WRITERS[name](tmp_path / name, Events(t_us, good.x, good.y, good.on))
    kept, source = good[t_us == good.t_us], read_events(tmp_path / name)
    assert source.span_us == (kept.t_us[0], kept.t_us[-1])
    assert same_events(everything(source), kept)
    assert describe(tmp_path / name)["strays"] == len(rows)


@pytest.mark.parametrize("name", ["lz4.aedat4", "evt2.raw"])
def test_two_runs_in_one_file_are_not_interleaved(name, tmp_path):
    EVENT_WRITERS[name](tmp_path / name, Events.concatenate([shifted(EVENTS, 10**7), EVENTS]))
    with pytest.raises(InputError, match="jump back"):
        read_events(tmp_path / name)


@pytest.mark.parametrize("name", ["plain.h5", "evt3.raw", "lz4.aedat4", "rpg.txt", "compressed.npz"])
def test_a_window_is_the_callers_own(name, tmp_path):
    EVENT_WRITERS[name](tmp_path / name, events := EVENTS[:1000])
    source = read_events(tmp_path / name)
    window = source.window(source.span_us[1] + 1)
    for column in (window.t_us, window.x, window.y, window.on):
        column[:] = 0
    assert same_events(source.window(source.span_us[1] + 1), events)


def test_a_closed_recording_lets_go_of_its_file(tmp_path):
    writers.m3ed(path := tmp_path / "flight_data.h5", EVENTS[:100])
    with read_events(path) as source:
        assert read_camera(events=source) == CAMERA
        read_events(path).close()
        assert len(everything(source)) == 100
    h5py.File(path, "w").close()
    with pytest.raises(InputError, match="closed"):
        source.window(START_US)
