"""Advice for files whose clocks disagree."""

import math

_TIME_UNITS = (("milliseconds", "ms", 1e3), ("microseconds", "us", 1e6), ("nanoseconds", "ns", 1e9))


def time_shift_advice(shift_us: int) -> str:
    return (
        "The poses seem to be on the clock of Metavision's tools, which make a RAW file start near zero. "
        f"Give --time-offset {shift_us / 1e6:.6f}."
    )


def clock_advice(poses_span_us: tuple[int, int], events_span_us: tuple[int, int], time_shift_us: int = 0) -> str:
    """The likely remedy for poses whose times miss those of the events."""
    (pose_start, pose_end) = map(int, poses_span_us)
    (start, end) = map(int, events_span_us)
    pose_length = pose_end - pose_start
    length = end - start
    for unit, short, scale in _TIME_UNITS:
        # Clocks that start near zero overlap at any scale, so the lengths must also agree better than they did.
        longer = pose_length > math.sqrt(scale) * length if pose_length else start > length
        if longer and pose_start / scale <= end and start <= pose_end / scale:
            return f"The poses' times look like {unit}: add #{short} to the pose file's name."
        shorter = pose_length * math.sqrt(scale) < length
        if shorter and pose_start * scale <= end and start <= pose_end * scale:
            return f"The poses' times are {scale:,.0f} times too small, or the events' too large: check both units."
    if time_shift_us and pose_start + time_shift_us <= end and start <= pose_end + time_shift_us:
        return time_shift_advice(time_shift_us)
    offset_s = (start - pose_start) / 1e6
    return f"If the clocks differ and both files start at the same moment, give --time-offset {offset_s:.6f}."
