import os
from pathlib import Path

# Before torch or OpenCV load: several threads on busy cores are many times slower than one.
os.environ["OMP_NUM_THREADS"] = "1"
# Tests compare bits and committed summaries, which hold on a CPU only. `make test-gpu` covers CUDA.
os.environ["AMODALBENCH_DEVICE"] = "cpu"

import pytest

from amodalbench.cli.main import main

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def session_folders(tmp_path_factory):
    """Generated `smoke` sets and finished runs are shared by a session's tests, and never the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AMODALBENCH_DATA", str(tmp_path_factory.mktemp("datasets")))
        patch.setenv("AMODALBENCH_WORK", str(tmp_path_factory.mktemp("work")))
        yield


@pytest.fixture
def work(tmp_path, monkeypatch):
    """An empty work folder."""
    monkeypatch.setenv("AMODALBENCH_WORK", str(tmp_path / "work"))
    return tmp_path / "work"


@pytest.fixture(scope="session")
def real():
    """Third-party photos and annotations, which can't be committed."""
    if not (SHARED / "real").is_dir():
        pytest.skip("../shared/real is absent")
    return SHARED / "real"


@pytest.fixture
def cli(capsys):
    """Run the command line in this process; returns exit status, standard output and standard error."""

    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run
