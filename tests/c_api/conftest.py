import pytest

from support.c_api import Api
from support.tensors import FLOAT_TYPES, Draw


@pytest.fixture(scope="session")
def api(catalogue):
    return Api(catalogue.library, catalogue.include / "miopen" / "miopen.h")


@pytest.fixture(params=FLOAT_TYPES, ids=str)
def draw(request):
    return Draw(request.param)
