"""Opening scans, wherever they are kept."""

from celloc.formats.choosing import candidates
from celloc.formats.parts import Address, FileName, only, reading
from celloc.formats.scans.folder import ScanFolder, is_scan_folder
from celloc.formats.scans.scan import Scans


def read_scans(path: FileName) -> Scans:
    """A folder of point clouds, or a bag. Where that has several topics of scans, name one: `drive.bag#/points`."""
    address = Address.parse(path)
    with reading(address.path):
        if is_scan_folder(address.path):
            return ScanFolder(address)
        return only(candidates(address, "scans"), address.path).load()
