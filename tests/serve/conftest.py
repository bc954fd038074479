import os
import random

import numpy as np
import onnx.parser
import pytest
from repository import Repository

SEED = int(os.environ.get("TROUPE_TEST_SEED", random.getrandbits(32)))


def pytest_report_header():
    return f"TROUPE_TEST_SEED={SEED}"


def pytest_sessionfinish(session, exitstatus):
    """Has CTest show a run in which everything was skipped as a skip."""
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter").stats
    if exitstatus == pytest.ExitCode.OK and "passed" not in outcomes:
        session.exitstatus = 77


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)


@pytest.fixture
def model(tmp_path):
    """Saves a graph that is given in ONNX's text form."""

    def write(text):
        path = tmp_path / "small.onnx"
        head = '<ir_version: 9, opset_import: ["" : 17, "own" : 1]> g '
        onnx.save(onnx.parser.parse_model(head + text), path)
        return path

    return write


@pytest.fixture
def repository(tmp_path, rng):
    return Repository(tmp_path / "models", rng)
