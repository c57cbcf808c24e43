from .errors import InputError as InputError
from .events.packet import Events as Events
from .geometry.camera import Camera as Camera
from .geometry.trajectory import Trajectory as Trajectory
from .localizer import Estimate as Estimate
from .localizer import Localizer as Localizer
from .maps.point_map import PointMap as PointMap
from .methods.checkpoint import load_model as load_model
