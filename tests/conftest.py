import pytest
from hypothesis import settings

from celloc.simulator.export import write_recording
from celloc.simulator.recording import DEFAULT_CAMERA, Recording, Scenario

settings.register_profile("celloc", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("celloc")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """The indexes of the tests' maps stay out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def recording():
    """One second in a simulated room, with ten queries."""
    return Recording(Scenario("room", seed=0, seconds=1.0, camera=DEFAULT_CAMERA.resized(400, 300), scan_spacing=3.0))


@pytest.fixture(scope="session")
def recording_files(recording, tmp_path_factory):
    """A folder with the recording's events.h5, map.ply, camera.yaml, init.tum and truth.tum. Do not write into it."""
    folder = tmp_path_factory.mktemp("recording")
    write_recording(recording, folder)
    return folder
