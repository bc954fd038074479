"""all-MiniLM-L6-v2, against ONNX Runtime's Python package."""

import huggingface_hub
import numpy as np
import onnxruntime
import pytest
from harness import Server, overload, triton_inputs

OUTPUT = "last_hidden_state"


@pytest.fixture(scope="module")
def path():
    try:
        return huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except Exception as why:  # The client's errors have no one base.
        pytest.skip(f"cannot download the model: {why}")


@pytest.fixture(scope="module")
def reference(path):
    session = onnxruntime.InferenceSession(path)
    return lambda inputs: session.run([OUTPUT], inputs)[0]


def sentences(rng, rows, length):
    mask = np.arange(length) < rng.integers(1, length + 1, (rows, 1))
    return {
        "input_ids": rng.integers(1000, 30000, (rows, length)) * mask,
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": np.zeros((rows, length), np.int64),
    }


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4, strict=True)


def test_tritonclient_matches_onnxruntime(path, reference, rng):
    with Server("--model", path, "--name", "minilm", "--limit", "256MiB") as server:
        assert server.weight_bytes > 85 * 2**20
        client = server.client()
        for rows, length in [(1, 1), (1, 7), (3, 33), (16, 16), (40, 5), (4, 128), (1, 512)]:
            inputs = sentences(rng, rows, length)
            result = client.infer("minilm", triton_inputs(inputs, binary=rows != 3))
            assert_close(result.as_numpy(OUTPUT), reference(inputs))
        server.infer(sentences(rng, 1, 513)).expect_error(400, "cannot run on these inputs")
        server.infer(sentences(rng, 32, 512)).expect_error(413, "budget")


def test_200_clients_under_a_limit_of_four_batches(path, reference, rng):
    cases = [sentences(rng, 1 + case % 2, 16 + case % 3 * 8) for case in range(24)]
    expected = {id(case): reference(case) for case in cases}

    def check(case, reply):
        assert_close(reply.output(OUTPUT), expected[id(case)])

    # The weights take 88 MiB of this, and a full batch about 3.5 MiB.
    with Server("--model", path, "--limit", "102MiB", "--max-batch", 8, "--streams", 2) as server:
        overload(server, cases, check)
