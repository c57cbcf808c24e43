"""Things that stand in rooms. Each is built about the origin of the builder's frame, on its floor, facing +x."""

import math

from celloc.simulator.solids import BALL, BOX, CYLINDER, DOME, ROUNDED, SHAPES, Builder, Material

_CORNERS = ((1, 1), (1, -1), (-1, 1), (-1, -1))


def foliage(b: Builder, leaves_per_metre: float) -> Material:
    albedo = b.uniform(-1.5, 0.2)
    contrast = b.uniform(0.4, 1.5)
    gaps = b.uniform(0.55, 0.78)
    return b.material(albedo=albedo, contrast=contrast, gaps=gaps, texels_per_metre=leaves_per_metre, gloss=0, echo=1)


def trinket(b: Builder, size: float = 0.3) -> None:
    height = 0.0
    material = b.material(metres=b.scale(0.3, 2))
    for _ in range(b.randint(1, 3)):
        x, y, z = (size * b.scale(0.15, 1) for _ in range(3))
        b.block((0, 0, height), (x, y, z), material, b.choice(SHAPES))
        height += z
        material = b.material() if b.chance(0.4) else material


def _litter(b: Builder, x: float, y: float, z: float, most: int) -> None:
    for _ in range(b.randint(0, most)):
        with b.at(b.uniform(-x, x), b.uniform(-y, y), z, b.sometimes(b.uniform(0, 3), 0.5)):
            trinket(b)


def _legs(b: Builder, x: float, y: float, height: float, material: Material) -> None:
    radius = b.scale(0.012, 0.045)
    shape = b.choice([BOX, CYLINDER])
    splay = b.uniform(1, 1.25)
    for i, j in _CORNERS:
        b.rod((i * x * splay, j * y * splay, 0), (i * x, j * y, height), radius, material, shape)


def table(b: Builder) -> None:
    x = b.uniform(0.3, 0.6)
    y = b.uniform(0.3, 1.1)
    height = b.uniform(0.4, 0.9)
    material = b.material()
    b.block((0, 0, height), (2 * x, 2 * y, b.scale(0.02, 0.12)), material, b.choice([BOX, BOX, CYLINDER]))
    _legs(b, 0.8 * x, 0.8 * y, height, b.material() if b.chance(0.4) else material)
    _litter(b, 0.8 * x, 0.8 * y, height + 0.03, 7)
    if b.chance(0.3):
        b.block((0, 0, height + 0.12), (0.04, b.uniform(0.35, 0.7), b.uniform(0.25, 0.45)), b.material())
    for _ in range(b.randint(0, 3)):
        side = b.choice([-1, 1])
        with b.at(side * (x + 0.15), b.uniform(-y, y), 0, (side + 1) * math.pi / 2 + b.gauss(0, 0.3), movable=True):
            chair(b)


def chair(b: Builder) -> None:
    half = b.uniform(0.19, 0.28)
    top = b.uniform(0.8, 1.15)
    material = b.material()
    b.block((0, 0, 0.42), (2 * half, 2 * half, b.scale(0.03, 0.12)), material, b.choice([BOX, ROUNDED]))
    _legs(b, half - 0.03, half - 0.03, 0.43, material)
    lean = b.uniform(0, 0.12)
    bars = b.randint(2, 5)
    for i in range(bars):
        y = half * (2 * i / (bars - 1) - 1)
        b.rod((-half, y, 0.43), (-half - lean, y, top), 0.02, material, BOX)
    depth = b.scale(0.06, 0.5)
    b.block((-half - lean, 0, top - depth), (0.05, 2.1 * half, depth), material, b.choice([BOX, ROUNDED]))


def sofa(b: Builder) -> None:
    width = b.scale(0.7, 2.3)
    lift = b.uniform(0, 0.25)
    material = b.material()
    b.block((0, 0, lift), (0.85, width, 0.45 - lift), material, b.choice([BOX, ROUNDED]))
    b.solid((-0.38, 0, 0.7), (0.12, width / 2, b.uniform(0.25, 0.5)), material, ROUNDED, (0, -b.uniform(0, 0.25), 0))
    _legs(b, 0.33, 0.42 * width, lift + 0.05, b.material())
    for side in (-1, 1):
        b.block((0, side * width / 2, 0.3), (0.8, 0.18, 0.35), material, ROUNDED)
        if b.chance(0.5):
            b.solid(
                b.near((-0.15, side * width / 4, 0.6), 0.1),
                (0.08, 0.2, 0.2),
                b.material(),
                ROUNDED,
                b.near((0, 0, 0), 0.5),
            )


def cabinet(b: Builder) -> None:
    depth = b.uniform(0.35, 0.7)
    width = b.scale(0.4, 2)
    height = b.uniform(0.5, 2.1)
    material = b.material()
    b.block((0, 0, b.sometimes(0.1, 0.4)), (depth, width, height), material)
    rows, columns = b.randint(1, 4), b.randint(1, 3)
    front = b.material() if b.chance(0.4) else material._replace(albedo=material.albedo + 0.2)
    handle = b.material()
    for i in range(rows * columns):
        y = width * ((i % columns + 0.5) / columns - 0.5)
        z = height * (i // columns + 0.5) / rows
        b.solid((depth / 2, y, z), (0.012, 0.46 * width / columns, 0.45 * height / rows), front)
        b.solid((depth / 2, y, z), (0.03, 0.05, 0.012), handle)
    _litter(b, depth / 3, width / 2, height, 5)


def shelves(b: Builder) -> None:
    width = b.uniform(0.6, 1.8)
    count = b.randint(3, 6)
    pitch = b.uniform(0.3, 0.45)
    material = b.material()
    for side in (-1, 1):
        b.block((0, side * width / 2, 0), (0.35, 0.03, (count - 1) * pitch + 0.1), material)
    for i in range(count):
        b.block((0, 0, 0.07 + i * pitch), (0.35, width, 0.03), material)
        y = -width / 2 + b.uniform(0.05, 0.5)
        while y < width / 2 - 0.1:
            thickness = b.scale(0.04, 0.3)
            size = (b.uniform(0.1, 0.3), thickness, b.uniform(0.3, 0.85) * pitch)
            b.block((0, y, 0.1 + i * pitch), size, b.material(metres=1), b.choice([BOX, BOX, CYLINDER]))
            y += thickness + b.scale(0.02, 0.5)


def lamp(b: Builder) -> None:
    height = b.uniform(1.1, 1.9)
    material = b.material()
    b.block((0, 0, 0), (0.3, 0.3, 0.05), material, DOME)
    b.rod((0, 0, 0), (0, 0, height), b.uniform(0.01, 0.03), material)
    b.block((0, 0, height), (0.4, 0.4, b.uniform(0.15, 0.35)), b.material(albedo=b.uniform(0, 3)), DOME)


def plant(b: Builder) -> None:
    b.block((0, 0, 0), (0.3, 0.3, b.uniform(0.2, 0.5)), b.material(), CYLINDER)
    leaves = foliage(b, b.scale(8, 25))
    for _ in range(b.randint(1, 4)):
        tip = b.near((0, 0, 0.9), 0.3)
        radius = b.uniform(0.15, 0.35)
        b.rod((0, 0, 0.2), tip, 0.012, leaves._replace(gaps=0))
        b.solid(tip, (radius, radius, radius), leaves, BALL)


def machine(b: Builder, size: float = 0.0) -> None:
    """An intricate thing with no name: lumps, joined by bent tubes."""
    size = size or b.uniform(0.3, 0.7)
    materials = [b.material(metres=size * b.scale(1, 6)) for _ in range(3)]
    for _ in range(b.randint(4, 16)):
        x, y, z = (size * b.scale(0.08, 0.6) for _ in range(3))
        angles = b.near((0, 0, 0), b.sometimes(1.5, 0.6))
        b.solid(b.near((0, 0, 0.8 * size), 0.7 * size), (x, y, z), b.choice(materials), b.choice(SHAPES), angles)
    for _ in range(b.randint(1, 5)):
        start = b.near((0, 0, size), 0.7 * size)
        heading = b.near((0, 0, 0), 0.25 * size)
        radius = size * b.scale(0.015, 0.1)
        material = b.choice(materials)
        for _ in range(b.randint(2, 7)):
            heading = b.near(heading, 0.12 * size)
            end = (start[0] + heading[0], start[1] + heading[1], start[2] + heading[2])
            b.rod(start, end, radius, material)
            start = end


def boxes(b: Builder) -> None:
    height = 0.0
    for _ in range(b.randint(1, 3)):
        size = (b.scale(0.25, 0.8), b.scale(0.25, 0.8), b.scale(0.15, 0.5))
        with b.at(b.gauss(0, 0.06), b.gauss(0, 0.06), height, b.gauss(0, 0.2)):
            b.block((0, 0, 0), size, b.material(), b.choice([BOX, BOX, BOX, CYLINDER, ROUNDED]))
        height += size[2]


def person(b: Builder) -> None:
    top = b.material()
    legs = b.material()
    stride = b.uniform(0, 0.3)
    b.block((0, 0, 0.85), (0.26, 0.44, 0.65), top, ROUNDED)
    b.block((0, 0, 1.5), (0.2, 0.18, 0.25), b.material(), BALL)
    for side in (-1, 1):
        b.rod((side * stride, side * 0.1, 0), (0, side * 0.1, 0.9), 0.075, legs)
        b.rod((0, side * 0.25, 1.4), b.near((0, side * 0.3, 0.9), 0.15), 0.05, top)


def wall_fitting(b: Builder) -> None:
    """A picture, door, window, curtain or cupboard, on a wall at x = 0."""
    kind = b.random()
    width = b.scale(0.4, 1.8)
    if kind < 0.15:
        cloth = b.material()
        for fold in range(int(width / 0.12) + 3):
            b.block((b.uniform(0.05, 0.13), fold * 0.12, 0.3), (0.1, 0.15, 2.1), cloth, CYLINDER)
        return
    if kind < 0.3:
        b.block((0.1, 0, b.uniform(0.2, 1.7)), (b.scale(0.1, 0.6), width, b.scale(0.05, 0.7)), b.material())
        return
    if kind < 0.5:
        width = b.uniform(0.8, 1.2)
        bottom = 0.0
        top = 2.05
        pane = b.material()
    elif kind < 0.7:
        bottom = 0.9
        top = b.uniform(1.8, 2.3)
        pane = b.material(albedo=b.uniform(0.5, 3), echo=b.chance(0.3))
    else:
        bottom = b.uniform(1, 1.6)
        top = bottom + b.scale(0.25, 1)
        pane = b.material("print", b.scale(0.7, 3))
    frame = b.material()
    bar = b.scale(0.015, 0.06)
    relief = b.scale(0.02, 0.1)
    b.block((0, 0, bottom), (0.02, width, top - bottom), pane)
    for side, z in ((-1, bottom), (1, top)):
        b.solid((0, side * width / 2, (bottom + top) / 2), (relief, bar, (top - bottom) / 2), frame)
        b.solid((0, 0, z), (relief, width / 2 + bar, bar), frame)
