import pytest


def pytest_addoption(parser):
    parser.addoption("--fuzz-seed", type=int, default=0, help="the seed of tests/fuzz")
    parser.addoption("--fuzz-size", type=int, default=1, help="in multiples of the quick batch")


@pytest.fixture(scope="session")
def seed(pytestconfig):
    return pytestconfig.getoption("--fuzz-seed")


@pytest.fixture(scope="session")
def size(pytestconfig):
    return pytestconfig.getoption("--fuzz-size")
