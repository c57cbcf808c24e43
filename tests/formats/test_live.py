"""Messages that arrive one by one."""

import numpy as np
import pytest
from formats.bag_writers import EPOCH_US, BagWriter, shifted
from formats.writers import make_events, same_events

from celloc import EventMessage, Events, EventStream, InputError, SensorClock, read_events

EVENTS = make_events(4000, seconds=2.5)


def streamed(bag):
    stream, packets = EventStream(), []
    for received_us, _, message in bag.messages:
        data = bytes(
            (bag.types.serialize_ros1 if bag.is_ros1 else bag.types.serialize_cdr)(message, message.__msgtype__)
        )
        packets.append(stream.push(EventMessage.parse(data, message.__msgtype__, received_us, bag.is_ros1)))
    return Events.concatenate(packets), stream


@pytest.mark.parametrize("encoding", ["evt3", "libcaer_cmp", "libcaer", "mono", "array"])
def test_every_encoding_comes_out_on_the_ros_clock(encoding):
    assert same_events(streamed(BagWriter("sqlite").add_events(EVENTS, encoding))[0], shifted(EVENTS))


@pytest.mark.parametrize("stale_count", [5, 14], ids=["a few", "most of the first message"])
@pytest.mark.parametrize("error_s", [600, -600])
def test_events_left_from_the_last_run_do_not_decide_the_clock(stale_count, error_s, tmp_path):
    bag = BagWriter("sqlite").add_events(shifted(EVENTS), "array", ros_time=lambda t: t + 9000, step_us=12_000)
    first = bag.messages[0][2].events
    assert stale_count < len(first) < 2 * 14
    for event in first[:stale_count]:
        event.ts.sec += error_s
    found, stream = streamed(bag)
    assert same_events(found, shifted(EVENTS)[stale_count:]) and stream.stray_count == stale_count
    recording = read_events(bag.write(tmp_path / "a"))
    assert recording.span_us == (found.t_us[0], found.t_us[-1])
    assert same_events(Events.concatenate(list(recording.packets())), found) and recording.stray_count == stale_count


def test_single_events_a_second_in_the_past_are_left_out(tmp_path):
    bag = BagWriter("ros1").add_events(shifted(EVENTS), "array", ros_time=lambda t: t + 9000)
    for _, _, message in bag.messages[100:110]:
        message.events[0].ts.sec -= 1
    recording = read_events(bag.write(tmp_path / "a.bag"))
    found = Events.concatenate(list(recording.blocks()))
    assert len(found) == len(EVENTS) - 10 and recording.stray_count == 10
    assert same_events(streamed(bag)[0], found)


def test_a_drivers_clock_is_followed_through_delays_drift_and_a_reset():
    clock, rng, errors, latest_us = SensorClock(), np.random.default_rng(0), [], 0
    for packet in range(3000):
        true_us = EPOCH_US + 10_005 * packet + np.array([0, 9000])
        sensor_us = 10_000 * (packet % 2000) + np.array([0, 9000])
        stall_us = max(800_000 - 9000 * abs(packet - 1000), 0) * (packet >= 1000)
        found = clock.to_host(
            Events(sensor_us, [0, 0], [0, 0], [0, 0]), true_us[1] + int(rng.exponential(1500)) + stall_us
        )
        assert found.t_us[0] >= latest_us
        latest_us = found.t_us[1]
        errors.append(found.t_us[1] - true_us[1])
    assert np.percentile(np.abs(errors), 99) < 1500 and np.abs(errors).max() < 10_000


def test_a_message_that_is_cut_is_refused():
    with pytest.raises(InputError, match="cut short"):
        EventMessage.parse(b"\0\1\0\0\0", "event_camera_msgs/msg/EventPacket")
