import sys
from importlib.util import find_spec

import pytest

from tests.deploy.helpers import BUNDLED, PYDANTIC, python_holding


@pytest.fixture(scope="session")
def qt():
    if find_spec("PySide6") is None or sys.platform == "win32":
        pytest.skip("needs PySide6-Essentials, symbolic links and a POSIX shell")


@pytest.fixture(scope="session")
def slicers_python(qt, tmp_path_factory):
    return python_holding(BUNDLED + PYDANTIC, tmp_path_factory.mktemp("with-pydantic"))


@pytest.fixture(scope="session")
def fresh_slicers_python(qt, tmp_path_factory):
    return python_holding(BUNDLED, tmp_path_factory.mktemp("without-pydantic"))
