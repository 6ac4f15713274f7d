import asyncio
import inspect

import pytest

from real_server import Model


def pytest_pyfunc_call(pyfuncitem):
    test = pyfuncitem.obj
    asyncio.run(
        test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters})
    )
    return True


@pytest.fixture
def model():
    model = Model()
    yield model
    model.shutdown()


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home/.config/abide").mkdir(parents=True)
    return tmp_path / "home"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "café project").mkdir()
    return tmp_path / "café project"
