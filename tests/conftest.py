import os
import socket
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Test workers already use the cores; threads inside BLAS would only compete with them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

SHARED = Path(os.environ.get("SEQRISK_SHARED", Path(__file__).parents[2] / "shared"))

# No deadline, because a kernel's first call compiles it.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_network(request, monkeypatch):
    """A quick test reaches only servers that it starts, even if a library hides the attempt."""
    resolve, refused = socket.getaddrinfo, []

    def guarded(host, *args, **kwargs):
        if host in ("127.0.0.1", "localhost", None):
            return resolve(host, *args, **kwargs)
        refused.append(host)
        raise socket.gaierror(f"quick tests do not go online, as to {host}")

    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(socket, "getaddrinfo", guarded)
        monkeypatch.setenv("no_proxy", "*")
    yield
    assert not refused


@pytest.fixture(scope="session")
def shared():
    """The folder of real data, which is not part of the repository."""
    if not (SHARED / "corpora").is_dir():
        pytest.skip("needs the public corpora: set SEQRISK_SHARED to the folder holding corpora/")
    return SHARED


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium."""
    pytest.importorskip("playwright.sync_api")
    from benchmarks.key_presses import LAUNCH, chromium

    if not LAUNCH["executable_path"]:
        pytest.skip("needs Chromium on PATH")
    with chromium() as opened:
        yield opened
