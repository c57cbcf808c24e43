"""ROS 1 and ROS 2 bags. No ROS install is needed, and no message definitions in the bag."""

from celloc.formats.parts import Address, Kind, Part


def parts(address: Address, kind: Kind | None) -> list[Part]:
    # A live node uses this package's decoders, and needs none of what opens a bag.
    from celloc.formats.bags.topics import topic_parts

    return topic_parts(address, kind)
