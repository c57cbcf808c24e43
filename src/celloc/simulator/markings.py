"""What is painted on a road, and its patches. They make many events, and only a map's intensity shows them."""

from celloc.simulator.solids import BOX, CYLINDER, Builder, Material

_THICKNESS = 0.004


def road_paint(b: Builder) -> Material:
    return b.material("stains", albedo=b.uniform(0.7, 2.0), contrast=b.scale(0.05, 0.8), gloss=0, echo=1)


def lanes(b: Builder, start: float, end: float, right: float, left: float) -> None:
    """Lanes along x, between these two values of y. One of them holds y = 0."""
    width = b.uniform(2.8, 3.8)
    paint = road_paint(b)
    is_painted = b.chance(0.8)
    y = b.gauss(-width / 2, 0.3) - width * int(-right / width)
    while y < left:
        if is_painted and y > right:
            _lane_line(b, start, end, y, paint)
            _symbols(b, start, end, y + width / 2, paint)
        if b.chance(0.25):
            _patch(b, b.uniform(start, end), y + width / 2, b.scale(10, 150), width)
        y += width
    for _ in range(b.randint(0, 10)):
        _patch(b, b.uniform(0, end), b.uniform(right, left), b.scale(0.4, 5), b.scale(0.4, 3))


def _lane_line(b: Builder, start: float, end: float, y: float, paint: Material) -> None:
    x = start
    while x < end:
        stretch = b.scale(20, 150)
        pitch = b.choice([stretch, b.uniform(2, 4), b.uniform(6, 12), b.uniform(6, 12)])
        dash = pitch if pitch == stretch else pitch * b.uniform(0.3, 0.6)
        breadth = b.choice([0.12, 0.12, 0.25])
        for i in range(int(min(stretch, end - x) / pitch) + 1):
            b.block((x + i * pitch + dash / 2, y, 0), (dash, breadth, _THICKNESS), paint)
        x += stretch


def _symbols(b: Builder, start: float, end: float, y: float, paint: Material) -> None:
    """Arrows, and hatching across the lane."""
    for _ in range(b.choice([0, 0, 1, 3])):
        with b.at(b.uniform(start, end), y):
            b.block((0, 0, 0), (b.uniform(2, 5), 0.15, _THICKNESS), paint)
            b.block((1.5, 0, 0), (1.6, 0.6, _THICKNESS), paint, CYLINDER)
    if b.chance(0.12):
        first = b.uniform(0, end / 2)
        slant = b.choice([-1.1, -0.5, 0, 0.5, 1.1])
        for i in range(b.randint(1, 14)):
            with b.at(first + 2.5 * i, y, 0, slant):
                b.block((0, 0, 0), (0.5, 3, _THICKNESS), paint)


def _patch(b: Builder, x: float, y: float, length: float, width: float) -> None:
    tarmac = b.material("grain", albedo=b.uniform(-1.2, 0.6), contrast=b.scale(0.04, 0.5), gloss=0, echo=1)
    shape = BOX if length > 2 else b.choice([BOX, CYLINDER])
    b.block((x, y, 0), (length, width, _THICKNESS * b.uniform(0.2, 0.7)), tarmac, shape)
