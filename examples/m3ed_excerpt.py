"""Download a few seconds of one M3ED sequence, with its map and poses, and evaluate the shipped model on them.

    python m3ed_excerpt.py --sequence falcon_indoor_flight_3 --start 20 --seconds 3

The recording is tens of gigabytes, so only the needed byte ranges are fetched. This script has been tested against a
local server, and has not been run against the real one. M3ED is by Chaney et al. (2023); see m3ed.io for its terms.
"""

import io
import shutil
import sys
from functools import lru_cache
from pathlib import Path
from urllib.request import Request, urlopen

import h5py
import numpy as np
import tyro

from celloc.cli.main import main as celloc
from celloc.datasets.m3ed import DOWNLOADS
from celloc.files import replacing
from celloc.progress import progress

BLOCK_BYTES = 1 << 21
RUN_EVENTS = 1_000_000
TIMEOUT_SECONDS = 60


class RemoteFile(io.RawIOBase):
    """A file on a server, read by byte ranges. HDF5 makes many small reads, so whole blocks are fetched and kept."""

    def __init__(self, url):
        self.url, self.position = url, 0
        self.block = lru_cache(maxsize=32)(self.fetch)
        self.block(0)

    def fetch(self, number):
        wanted = f"bytes={number * BLOCK_BYTES}-{(number + 1) * BLOCK_BYTES - 1}"
        with urlopen(Request(self.url, headers={"Range": wanted}), timeout=TIMEOUT_SECONDS) as response:
            if response.status != 206:
                raise OSError("the server does not serve byte ranges")
            self.size = int(response.headers["Content-Range"].rpartition("/")[2])
            return response.read()

    def seek(self, offset, whence=io.SEEK_SET):
        self.position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self.position, io.SEEK_END: self.size}[whence]
        return self.position

    def readinto(self, buffer):
        data, wanted = bytearray(), min(len(buffer), self.size - self.position)
        while len(data) < wanted:
            number, inside = divmod(self.position + len(data), BLOCK_BYTES)
            data += self.block(number)[inside : inside + wanted - len(data)]
        memoryview(buffer)[: len(data)] = data
        self.position += len(data)
        return len(data)


def download_events(url, path, start_ms, end_ms):
    """The left camera's events and the calibration, in M3ED's own layout."""
    with h5py.File(RemoteFile(url)) as remote, replacing(path) as partial, h5py.File(partial, "w") as local:
        left = remote["prophesee/left"]
        if not 0 <= start_ms < end_ms < len(left["ms_map_idx"]):
            raise ValueError(f"the sequence lasts from 0 to {len(left['ms_map_idx']) / 1000:g} s; ask for part of that")
        index = left["ms_map_idx"][: end_ms + 1].astype(np.int64)
        first, stop = index[start_ms], index[end_ms]
        for group in ("prophesee/left/calib", "ouster/calib"):
            for name, dataset in remote[group].items():
                local[f"{group}/{name}"] = dataset[()]
        local["prophesee/left/ms_map_idx"] = np.maximum(index - first, 0).astype(np.uint64)
        for name in "xytp":
            local.create_dataset(f"prophesee/left/{name}", (stop - first,), left[name].dtype, compression="lzf")
        for row in progress(range(first, stop, RUN_EVENTS), "Events", unit="million"):
            for name in "xytp":
                values = left[name][row : min(row + RUN_EVENTS, stop)]
                local[f"prophesee/left/{name}"][row - first : row - first + len(values)] = values


def download(url, path):
    if path.exists():
        return
    with urlopen(url, timeout=TIMEOUT_SECONDS) as response, replacing(path) as partial, partial.open("wb") as file:
        size = int(response.headers["Content-Length"])
        print(f"Downloading {size / 1e6:.1f} MB to {path}.")
        shutil.copyfileobj(response, file)
        if file.tell() != size:
            raise OSError("the download was cut short")


def main(
    sequence: str = "falcon_indoor_flight_3",
    start: float = 20.0,
    seconds: float = 3.0,
    out: Path = Path("m3ed_excerpt"),
    server: str = DOWNLOADS,
) -> int:
    """Evaluate the shipped model on `seconds` of a sequence, from `start` seconds on."""
    source, name = f"{server}/{sequence}/{sequence}", f"{sequence}_excerpt"
    try:
        download_events(f"{source}_data.h5", out / f"{name}_data.h5", int(1000 * start), int(1000 * (start + seconds)))
        for ending in ("_pose_gt.h5", "_global.pcd"):
            download(source + ending, out / (name + ending))
    except (OSError, ValueError, KeyError) as error:
        print(f"{source}: {error}", file=sys.stderr)
        return 2
    return celloc(["evaluate", "--data", str(out), "--scene", name, "--whole", "--out", str(out / f"{name}_results")])


if __name__ == "__main__":
    sys.exit(tyro.cli(main))
