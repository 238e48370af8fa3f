import pytest

from markers_support import build, config


@pytest.fixture(scope="session")
def cases(tmp_path_factory):
    return build(tmp_path_factory.mktemp("cases"), "cc", "cases.c", "-O1", *config("--cflags", "--libs"))
