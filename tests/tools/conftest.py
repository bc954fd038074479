import os
import random

import pytest

SEED = int(os.environ.get("TROUPE_TEST_SEED", random.getrandbits(32)))


def pytest_report_header():
    return f"TROUPE_TEST_SEED={SEED}"


@pytest.fixture
def rng():
    return random.Random(SEED)
