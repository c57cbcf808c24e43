"""The kinds of scene, by name. Each fills a builder and gives a route that is free of obstacles."""

from celloc.simulator.held_out_scenes import colonnade, corridor, motorway, plaza, warehouse
from celloc.simulator.large_scenes import town, twin_rooms
from celloc.simulator.roadsides import country
from celloc.simulator.training_scenes import forest, room, street, yard

SCENES = {
    scene.__name__: scene
    for scene in (room, street, country, forest, yard, warehouse, plaza, corridor, motorway, colonnade)
}
SCENES |= {scene.__name__: scene for scene in (town, twin_rooms)}
TRAINING_SCENES = (*("room", "street", "country") * 3, "country", "forest", "yard")
VALIDATION_SCENES = ("warehouse", "plaza")
