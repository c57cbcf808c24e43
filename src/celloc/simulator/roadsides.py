"""Roads between verges, hedges and trees: mostly vegetation, shadow and far things, as real roadsides are."""

import math

from celloc.simulator import outdoor_things as outdoor
from celloc.simulator.furniture import foliage, person
from celloc.simulator.layout import Route, Thing, ground, line, scatter
from celloc.simulator.markings import lanes, road_paint
from celloc.simulator.solids import BALL, BOX, CYLINDER, ROUNDED, Builder, Material

_BEYOND_ROUTE = 90.0
_START = -20.0


def country(b: Builder, length: float) -> Route:
    end = length + _BEYOND_ROUTE
    left, right = b.scale(2, 12), b.scale(2, 12)
    ground(b, b.material(b.choice(["grain", "grain", "stains"]), b.scale(3, 25), contrast=b.scale(0.04, 0.6), gloss=0))
    lanes(b, _START, end, -right, left)
    for side, edge in ((1, left), (-1, right)):
        # Everything is built on the left, then turned into place.
        with b.at(0 if side > 0 else end + _START, 0, 0, 0 if side > 0 else math.pi):
            _roadside(b, end, edge)
    for _ in range(b.randint(0, 14)):
        with b.at(end + b.uniform(0, 80), b.uniform(-70, 70)):
            _crown(b, (0, 0, b.uniform(3, 10)), b.uniform(5, 11), _leaves(b))
    for _ in range(b.randint(0, 3)):
        with b.at(b.uniform(5, 60), b.choice([-3.2, 0, 3.2]) + b.gauss(0, 0.3), mapped=False):
            b.choice([outdoor.car, outdoor.car, outdoor.lorry])(b)
    return Route(b.uniform(1.2, 2.1))


def _roadside(b: Builder, end: float, edge: float) -> None:
    """All that lies to the left of the road, whose tarmac ends at y = `edge`."""
    if b.chance(0.7):
        _strip(b, end, edge - b.uniform(0.1, 0.8), b.uniform(0.1, 0.3), 0.004, road_paint(b))
    verge = edge + b.scale(1, 12)
    _verge(b, end, edge, verge)
    if b.chance(0.2):
        _railway(b, end, verge)
        verge += 7
    if b.chance(0.3):
        _guard_rail(b, end, edge + b.uniform(0.3, 1.2))
    if b.chance(0.35):
        line(b, [*[outdoor.car] * 7, outdoor.lorry], end, (edge + 1, edge + b.scale(1.1, 7)), (5, b.scale(6, 30)))
    fittings: list[Thing] = [*[outdoor.pole] * 3, *[_marker_post] * 3, outdoor.street_fitting, person]
    line(b, fittings, end, (edge + 0.3, edge + 3), (4, b.scale(10, 70)))
    if b.chance(0.55):
        trees: list[Thing] = [_leafy_tree, _leafy_tree, outdoor.tree]
        line(b, trees, end, (edge + 1, verge + 2), (4, b.scale(7, 35)))
    x = _START
    while x < end:
        stretch = b.scale(10, 70)
        with b.at(x, verge + b.scale(0.2, 4), 0, b.gauss(0, 0.05)):
            b.choice([_hedge, _hedge, _wood, _wood, _gardens, _gardens, _field, _wall])(b, stretch)
        x += stretch + b.scale(0.2, 8)


def _strip(b: Builder, end: float, y: float, width: float, height: float, material: Material) -> None:
    b.block(((end + _START) / 2, y + width / 2, 0), (end - _START + 60, width, height), material)


def _grass(b: Builder) -> Material:
    return b.material("grain", b.scale(2, 14), contrast=b.scale(0.3, 1.6), grain=b.uniform(0.2, 0.8), gloss=0, echo=1)


def _leaves(b: Builder) -> Material:
    return foliage(b, b.scale(3, 14))._replace(gaps=b.uniform(0.42, 0.62), fray=b.uniform(0.15, 0.45))


def _verge(b: Builder, end: float, edge: float, far_edge: float) -> None:
    """A kerb, a path, grass with tufts, and perhaps a bank."""
    kerb = b.choice([0.01, 0.03, 0.12, 0.15])
    _strip(b, end, edge, b.uniform(0.12, 0.4), kerb + 0.005, b.material(gloss=0, echo=1))
    _strip(b, end, edge + 0.1, 150, kerb, _grass(b))
    if b.chance(0.5):
        _strip(b, end, b.uniform(edge, far_edge), b.uniform(1, 3), kerb + 0.004, b.material(gloss=0, echo=1))
    tufts = _leaves(b)
    for _ in range(b.choice([0, 15, 60])):
        half = (b.scale(0.4, 4), b.scale(0.2, 0.8), b.scale(0.1, 0.6))
        b.solid((b.uniform(0, end), b.uniform(edge + 0.9, far_edge + 1), 0), half, tufts, BALL)
    if b.chance(0.3):
        half = (b.uniform(30, end), b.uniform(3, 8), b.scale(0.5, 4))
        b.solid((b.uniform(0, end), far_edge + half[1], -0.1), half, _grass(b), ROUNDED if b.chance(0.3) else BALL)


def _railway(b: Builder, end: float, y: float) -> None:
    ballast = b.material("grain", b.scale(1.5, 5), contrast=b.uniform(0.6, 1.8), gloss=0, echo=1)
    steel = b.material(echo=1)
    _strip(b, end, y, 7, 0.17, ballast)
    for offset in (0.8, 2.2, 4.4, 5.8):
        _strip(b, end, y + offset, 0.09, 0.3, steel)


def _guard_rail(b: Builder, end: float, y: float) -> None:
    steel = b.material(echo=1)
    first = b.uniform(_START, 30)
    posts = b.randint(5, int((end - first) / 4))
    b.block((first + 2 * posts, y, 0.42), (4 * posts, 0.08, 0.32), steel)
    for i in range(posts + 1):
        b.block((first + 4 * i, y + 0.1, 0), (0.08, 0.1, 0.7), steel)


def _marker_post(b: Builder) -> None:
    b.block((0, 0, 0), (0.1, 0.12, 1.05), road_paint(b))
    b.block((0, 0, 0.7), (0.11, 0.13, 0.22), b.material(albedo=-2))


def _crown(b: Builder, centre: tuple[float, float, float], radius: float, leaves: Material) -> None:
    """A core with smaller boughs around it, which make its outline ragged."""
    b.solid(centre, (0.8 * radius, 0.8 * radius, radius * b.uniform(0.7, 1.1)), leaves, BALL)
    for _ in range(b.randint(3, 6)):
        bough = radius * b.uniform(0.25, 0.5)
        shaded = leaves._replace(albedo=leaves.albedo + b.gauss(0, 0.35))
        b.solid(b.near(centre, 0.7 * radius), (bough, bough, bough * b.uniform(0.6, 1.3)), shaded, BALL)


def _leafy_tree(b: Builder) -> None:
    trunk = b.uniform(1.8, 5)
    radius = b.uniform(1.5, 4.5)
    b.rod((0, 0, -0.3), b.near((0, 0, trunk + radius), 0.3), b.scale(0.08, 0.4), b.material("grain", gloss=0, echo=1))
    _crown(b, (0, 0, trunk + radius), radius, _leaves(b))


def _hedge(b: Builder, length: float) -> None:
    leaves = _leaves(b)
    radius = b.scale(0.6, 3)
    if b.chance(0.25):
        b.block((length / 2, 0.5, 0), (length, 1, b.uniform(0.8, 2.4)), leaves._replace(gaps=0.4))
        return
    for i in range(int(length / radius / 1.6) + 1):
        size = radius * b.uniform(0.6, 1.4)
        _crown(b, (1.6 * radius * i, radius + b.gauss(0, 0.3 * radius), 0.6 * size), size, leaves)


def _wood(b: Builder, length: float) -> None:
    scatter(b, Route(0), [_leafy_tree, _leafy_tree, outdoor.tree, outdoor.bush], length / 2.2, (0, length, 1, 14), 0)
    if b.chance(0.5):
        _hedge(b, length)
    with b.at(0, 15):
        for i in range(int(length / 8)):
            _crown(b, (8 * i, b.uniform(0, 6), b.uniform(2, 8)), b.uniform(5, 8), _leaves(b))


def _gardens(b: Builder, length: float) -> None:
    for i in range(int(length / 16) + 1):
        with b.at(16 * i + 8, 0):
            outdoor.fence(b)
            scatter(b, Route(0), [outdoor.bush, outdoor.bush, _leafy_tree, outdoor.car], 3, (-8, 8, 1.5, 6), 0)
            with b.at(0, b.scale(3, 18), 0, b.gauss(0, 0.1)):
                outdoor.building(b, b.uniform(8, 15))


def _wall(b: Builder, length: float) -> None:
    """A boundary wall or a fence of boards, with posts, and trees behind it."""
    height = b.uniform(1.2, 3)
    boards = b.material(b.choice(["stripes", "tiles", "stains", "grain"]), gloss=0, echo=1)
    posts = b.material(echo=1)
    b.block((length / 2, 0, 0), (length, 0.1, height), boards)
    pitch = b.uniform(2, 6)
    for i in range(int(length / pitch) + 1):
        b.block((i * pitch, 0, 0), (0.25, 0.3, height + 0.1), posts)
    scatter(b, Route(0), [_leafy_tree, outdoor.tree, outdoor.bush], length / 5, (0, length, 2, 12), 0)


def _field(b: Builder, length: float) -> None:
    stone = b.material(echo=1)
    for _ in range(b.randint(0, 8)):
        size = (b.scale(0.1, 2), b.scale(0.1, 2), b.scale(0.5, 3))
        b.block((b.uniform(0, length), b.uniform(0, 15), 0), size, stone, b.choice([BOX, CYLINDER]))
    with b.at(0, b.uniform(15, 50)):
        _wood(b, length)
