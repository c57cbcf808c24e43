"""The kinds of scene, by name. Each fills a builder and gives a route that is free of obstacles."""

from celloc.simulator.held_out_scenes import colonnade, corridor, motorway, plaza, warehouse
from celloc.simulator.training_scenes import forest, room, street, yard

SCENES = {
    scene.__name__: scene for scene in (room, street, forest, yard, warehouse, plaza, corridor, motorway, colonnade)
}
TRAINING_SCENES = ("room", "room", "room", "street", "street", "street", "street", "forest", "yard")
VALIDATION_SCENES = ("warehouse", "plaza")
