"""Things that stand outdoors. Each is built about the origin of the builder's frame, on its ground."""

import math

from celloc.simulator.furniture import foliage, machine
from celloc.simulator.solids import BALL, BOX, CABIN, CYLINDER, DOME, ROUNDED, SHAPES, Builder, Material, Vector


def _wheels(b: Builder, axles: tuple[float, ...], half_track: float, radius: float) -> None:
    tyre = b.material(albedo=-2, contrast=0.1)
    hub = b.material("print", 1.5)
    for x in axles:
        for y in (-half_track, half_track):
            b.solid((x, y, radius), (radius, radius, 0.11), tyre, CYLINDER, (math.pi / 2, 0, 0))
            b.solid((x, y, radius), (0.6 * radius, 0.6 * radius, 0.12), hub, CYLINDER, (math.pi / 2, 0, 0))
    shade = b.material(albedo=b.uniform(-2.8, -1.2), contrast=0, gloss=0, echo=1)
    b.solid((0, 0, 0), (1.35 * max(axles), half_track + 0.1, 0.012), shade, ROUNDED)


def car(b: Builder) -> None:
    length = b.uniform(3.6, 4.9)
    width = b.uniform(1.6, 1.9)
    waist = b.uniform(0.85, 1.1)
    roof = b.uniform(0.45, 0.75)
    paint = b.material(
        "print", 6, contrast=b.uniform(0, 0.6), gloss=b.uniform(0.2, 1), echo=min(1, b.uniform(0.3, 2.5))
    )
    glass = b.material(albedo=b.uniform(-2.2, -0.5), gloss=b.uniform(0.3, 1.2), echo=b.random() ** 2)
    b.block((0, 0, 0.22), (length, width, waist - 0.22), paint, (1, 1, 1, 0, b.uniform(2, 2.6)))
    shift = -b.uniform(0.02, 0.15) * length
    cabin = b.uniform(0.6, 0.75) * length
    b.block((shift, 0, waist - 0.1), (cabin, 0.9 * width, roof), glass, CABIN)
    b.block((shift, 0, waist + roof - 0.15), (0.68 * cabin, 0.8 * width, 0.09), paint, ROUNDED)
    lights = b.material()
    for side in (-1, 1):
        for x in (-0.48, 0, 0.48):
            b.rod(
                (shift + x * cabin, side * 0.44 * width, waist),
                (shift + 0.6 * x * cabin, side * 0.39 * width, waist + roof - 0.1),
                0.05,
                paint,
            )
        b.solid((side * length / 2, 0, 0.55), (0.02, 0.26, 0.06), b.material("print", 0.8, albedo=1))
        for y in (-0.35, 0.35):
            b.solid((side * (length / 2 - 0.1), y * width, waist - 0.22), (0.1, 0.17, 0.08), lights, ROUNDED)
    _wheels(b, (-0.3 * length, 0.3 * length), width / 2 - 0.1, b.uniform(0.3, 0.37))


def lorry(b: Builder) -> None:
    length = b.uniform(4, 9)
    width = b.uniform(1.9, 2.5)
    paint = b.material()
    b.block(
        (-0.6, 0, b.uniform(0.5, 1)), (length - 1.4, width, b.uniform(0.8, 2.6)), paint, b.choice([BOX, BOX, ROUNDED])
    )
    b.block((length / 2 - 0.4, 0, 0.45), (1.7, width, b.uniform(1.5, 2.4)), b.material("windows", 6), ROUNDED)
    b.block((0, 0, 0.4), (length, 0.85 * width, 0.4), b.material("print", 3, albedo=-1.5))
    _wheels(b, (-0.3 * length, 0.35 * length), width / 2 - 0.15, 0.47)


def tree(b: Builder) -> None:
    bark = b.material("grain", b.scale(1, 5), echo=1, gloss=0)
    leaves = foliage(b, b.scale(4, 14))
    height = b.uniform(1.8, 7)
    radius = b.scale(0.06, 0.35)
    leafy = b.chance(0.75)
    bend = b.near((0, 0, height / 2), 0.04 * height)
    fork = b.near((0, 0, height), 0.1 * height)
    b.rod((0, 0, -0.3), bend, radius, bark)
    b.rod(bend, fork, 0.85 * radius, bark)
    if leafy and b.chance(0.2):
        b.block((0, 0, 0.3 * height), (0.8 * height, 0.8 * height, 1.6 * height), leaves, DOME)
        return
    spread = b.uniform(1, 2.8)
    for _ in range(b.randint(3, 6)):
        tip = b.near((fork[0], fork[1], fork[2] + 0.9 * spread), spread)
        b.rod(fork, tip, 0.35 * radius, bark)
        if leafy:
            x, y, z = (spread * b.uniform(0.45, 0.9) for _ in range(3))
            b.solid(tip, (x, y, z), leaves, BALL)
        for _ in range(0 if leafy else 3):
            b.rod(tip, b.near((tip[0], tip[1], tip[2] + 0.5), 0.7 * spread), 0.015 + 0.1 * radius, bark)


def bush(b: Builder) -> None:
    leaves = foliage(b, b.scale(7, 20))._replace(gaps=b.uniform(0.35, 0.6))
    size = b.scale(0.3, 1.3)
    for _ in range(b.randint(1, 4)):
        half = (size * b.uniform(0.7, 2), size * b.uniform(0.6, 1), size * b.uniform(0.6, 1.3))
        b.solid(b.near((0, 0, 0.5 * size), 0.5 * size), half, leaves, b.choice([BALL, BALL, ROUNDED]))


def pole(b: Builder) -> None:
    """A post, with signs, a lamp or traffic lights; an arm reaches along -y."""
    height = b.scale(1, 9)
    metal = b.material()
    b.rod((0, 0, 0), (0, 0, height), b.scale(0.03, 0.06) * (1 + height / 6), metal)
    arm = b.uniform(1, 6) if height > 4.5 and b.chance(0.6) else 0
    if arm:
        b.rod((0, 0, height - 0.3), (0, -arm, height), 0.05, metal)
    signs = b.randint(0, 3)
    for _ in range(signs if height > 2 else 0):
        centre = (0.1, -b.uniform(0.3, 1) * arm, height - b.uniform(0.2, 0.5 if arm else 1.3))
        half = (b.scale(0.15, 0.6), b.scale(0.15, 0.6), b.scale(0.02, 0.15))
        b.solid(centre, half, b.material("print", 2), b.choice([BOX, BOX, CYLINDER]), (0, math.pi / 2, 0))


def fence(b: Builder) -> None:
    """A wall, hedge, railing or row of bollards along x."""
    length = b.uniform(4, 20)
    height = b.uniform(0.5, 1.9)
    material = b.material()
    kind = b.random()
    if kind < 0.35:
        solid = material if kind < 0.22 else foliage(b, 14)._replace(gaps=0.4)
        b.block((0, 0, 0), (length, b.uniform(0.2, 0.9), height), solid)
        return
    pitch = b.scale(0.3, 2.5)
    thickness = b.scale(0.04, 0.3)
    shape = b.choice([BOX, CYLINDER])
    for i in range(int(length / pitch) + 1):
        b.block((i * pitch - length / 2, 0, 0), (thickness, thickness, height), material, shape)
    for i in range(b.randint(0, 3)):
        b.block((0, 0, height * (0.9 - 0.33 * i)), (length, 0.06, b.scale(0.04, 0.25)), material)


def street_fitting(b: Builder) -> None:
    if b.chance(0.35):
        machine(b)
    else:
        b.block((0, 0, 0), (b.scale(0.4, 2), b.scale(0.4, 1.2), b.scale(0.5, 2)), b.material(), b.choice(SHAPES))


def rock(b: Builder) -> None:
    size = b.scale(0.15, 1.1)
    stone = b.material("grain")
    if b.chance(0.3):
        b.rod(b.near((-2, 0, 0.2), 0.4), b.near((2, 0, 0.3), 0.5), 0.25 * size, stone)
        return
    for _ in range(3):
        b.solid(b.near((0, 0, 0), size / 2), b.near((size, size, size), size / 2), stone, ROUNDED, b.near((0, 0, 0), 2))


def building(b: Builder, width: float) -> None:
    """Its front is on y = 0, and it lies toward +y."""
    storeys = int(b.scale(1, 10))
    depth = b.uniform(6, 14)
    height = storeys * 3 + b.uniform(-0.4, 0.8)
    modelled = b.chance(0.65)
    wall = b.material() if modelled else b.material("windows", b.uniform(8, 14), contrast=b.uniform(0.6, 1.8))
    wall = wall._replace(echo=1)
    trim = b.material()
    b.block((0, depth / 2, 0), (width, depth, height), wall)
    if modelled:
        _facade(b, width, storeys, wall, trim)
    eaves = b.scale(0.05, 0.8)
    b.block((0, depth / 2, height), (width + 2 * eaves, depth + 2 * eaves, b.scale(0.1, 0.5)), trim)
    if storeys < 4 and b.chance(0.6):
        half: Vector = (width / 2 - 0.01, 0.34 * depth, 0.34 * depth)
        if height > 0.48 * depth:
            b.solid((0, depth / 2, height), half, b.material("tiles"), BOX, (math.pi / 4, 0, 0))
    for _ in range(b.randint(0, 4)):
        foot = (b.uniform(-0.45, 0.45) * width, 0, b.sometimes(b.uniform(0, height), 0.6))
        b.block(foot, (b.scale(0.1, 4), b.scale(0.2, 2.5), b.scale(0.2, 3)), b.choice([wall, trim, b.material()]))


def tower(b: Builder) -> None:
    """A high-rise of glass: full of edges for a camera, and all but unseen by a LiDAR."""
    glass = b.material(b.choice(["windows", "tiles"]), b.scale(8, 40), contrast=b.uniform(0.5, 1.8))
    b.block((0, 0, 0), (b.uniform(15, 45), b.uniform(15, 30), b.scale(20, 150)), glass._replace(echo=b.random() ** 6))


def _facade(b: Builder, width: float, storeys: int, wall: Material, trim: Material) -> None:
    """Piers and bands in front of dark panes, which leaves real recesses."""
    bays = max(1, int(width / b.uniform(2, 4.5)))
    relief = b.scale(0.1, 0.7)
    pier = b.uniform(0.2, 0.65) * width / bays
    band = b.uniform(0.6, 1.7)
    panes = b.material(albedo=wall.albedo - b.uniform(0.3, 2), gloss=b.random(), echo=min(1, b.uniform(0, 1.8)))
    b.block((0, 0, 0.1), (width - 0.1, 0.04, storeys * 3 - 0.6), panes)
    for i in range(bays + 1):
        b.block(((width - pier) * (i / bays - 0.5), 0, 0), (pier, relief, storeys * 3 - 0.4), wall)
    banding = trim if b.chance(0.3) else wall
    for i in range(b.randint(0, 1), storeys + 1):
        b.block((0, 0, i * 3 - 0.8), (width, 0.96 * relief, band if i < storeys else 0.5), banding)
