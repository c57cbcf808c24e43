import gc
import runpy
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from dataset_layouts import drive, write_m3ed

from celloc import read_events

EXAMPLE = Path(__file__).parents[2] / "examples/m3ed_excerpt.py"


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    root = write_m3ed(tmp_path / "served", "car_somewhere").parent

    class Files(BaseHTTPRequestHandler):
        def do_GET(self):
            body, wanted = (root / self.path[1:]).read_bytes(), self.headers["Range"] if served.ranges else None
            self.send_response(206 if wanted else 200)
            if wanted:
                first, last = map(int, wanted.removeprefix("bytes=").split("-"))
                self.send_header("Content-Range", f"bytes {first}-{min(last, len(body) - 1)}/{len(body)}")
                body = body[first : last + 1]
                served.ranged_bytes += len(body)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    # A collection on the server's thread could free an h5py object, and wait for the lock that the client holds.
    gc.disable()
    with HTTPServer(("127.0.0.1", 0), Files) as served:
        served.ranges, served.ranged_bytes, served.url = True, 0, f"http://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, daemon=True).start()
        yield served
        served.shutdown()
    gc.enable()


def excerpt(server, out, start):
    main = runpy.run_path(str(EXAMPLE))["main"]
    main.__globals__["BLOCK_BYTES"] = 1 << 14
    return main("car_somewhere", start, 0.2, out, server.url)


def test_a_part_of_a_sequence_is_fetched_and_evaluated(server, tmp_path):
    assert excerpt(server, tmp_path / "out", start=0.5) == 0
    fetched = read_events(tmp_path / "out/car_somewhere_excerpt_data.h5").between(0, 10**9)
    np.testing.assert_array_equal(fetched.x, drive().events.between(500_000, 700_000).x)
    assert server.ranged_bytes < (tmp_path / "served/car_somewhere/car_somewhere_data.h5").stat().st_size / 2
    assert "car_somewhere_excerpt,fast,2," in (tmp_path / "out/car_somewhere_excerpt_results/results.csv").read_text()


def test_failures_are_explained(server, tmp_path, capsys):
    assert excerpt(server, tmp_path / "out", start=60) == 2
    assert "the sequence lasts" in capsys.readouterr().err
    server.ranges = False
    assert excerpt(server, tmp_path / "out", start=0.5) == 2
    assert "byte ranges" in capsys.readouterr().err
