import pytest
from laptop import Laptop
from machine import Machine


@pytest.fixture(params=["process", "slurm"])
def engine(request):
    """A test runs on both engines, unless it or its file names one."""
    return request.param


@pytest.fixture
def machine(request, engine):
    marker = request.node.get_closest_marker("machine")
    with Machine(slurm=engine == "slurm", **(marker.kwargs if marker else {})) as machine:
        yield machine


@pytest.fixture
def laptop(machine, engine):
    with Laptop(machine, engine) as laptop:
        yield laptop
        # pytest shows this only for a test that failed.
        for log in laptop.directory.glob("daemon.log"):
            print(log.read_text()[-3000:])
