import pytest

import hybrid


@pytest.fixture
def emulated():
    with hybrid.emulation():
        yield
