"""ONNX models on the simulated GPU. Its copies and its products of floats are real, and its other
kernels do nothing. A server that misuses it exits with 70, which fails the test.

All but the first test need the provider. After `scripts/install-onnxruntime --cuda`, the build has
troupe-serve-cuda, and CTest gives these tests that."""

import os
import socket
import subprocess
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from harness import PATIENCE, Reply, command, environment
from repository import HEAD, MIB, RepositoryServer, save

STANDINS = Path(os.environ["SERVE_STANDINS"])
PRELOAD = STANDINS.parent / "preload"
WIDTH = 1024  # A square matrix takes 4 MiB.
# The provider allocates and frees one byte when it is checked, and again for each session.
STARTING_ALLOCATIONS = 2


def has_provider():
    """It lies beside ONNX Runtime's own library."""
    linked = subprocess.check_output(["ldd", os.environ["SERVE_PROGRAM"]], text=True)
    engine = next(line.split()[2] for line in linked.splitlines() if "libonnxruntime.so" in line)
    return Path(engine).with_name("libonnxruntime_providers_cuda.so").exists()


needs_provider = pytest.mark.skipif(
    not has_provider() or not (PRELOAD / "libtroupe_preload_onnx.so").exists(),
    reason="needs ONNX Runtime's CUDA provider, cuDNN's headers, and a build with no sanitizer",
)


class GpuServer(RepositoryServer):
    def __init__(self, *arguments, device="cuda:0"):
        self.counts, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        env = {
            "LD_LIBRARY_PATH": f"{PRELOAD}:{os.environ.get('LD_LIBRARY_PATH', PRELOAD)}",
            "LD_PRELOAD": "libtroupe_preload_onnx.so:libcuda.so.1",
            "TROUPE_CUDA_LIBRARY": "libcuda.so.1",
            "TROUPE_SIM_LENIENT": "1",
            "TROUPE_SIM_COUNTS": str(theirs.fileno()),
        }
        with theirs:
            super().__init__("--device", device, *arguments, env=env, pass_fds=[theirs.fileno()])

    def calls(self, function):
        self.counts.send(function.encode())
        return int(self.counts.recv(32))

    def close(self):
        super().close()
        self.counts.close()


def small_integers(rng, *shape):
    return rng.integers(-2, 3, shape, np.int8).astype(np.float32)


class Products:
    """Multiplies by 8 MiB of weights. They are small integers, so answers are exact."""

    def __init__(self, repository, name):
        self.name, self.rng, self.path = name, repository.rng, repository.file(name)
        self.weights = {each: small_integers(self.rng, WIDTH, WIDTH) for each in "ab"}
        proto = onnx.parser.parse_model(f"""{HEAD} (float[N, {WIDTH}] x) => (float[N, {WIDTH}] y)
            {{ half = MatMul(x, a) y = MatMul(half, b) }}""")
        for each, values in self.weights.items():
            proto.graph.initializer.append(onnx.numpy_helper.from_array(values, each))
        save(proto, self.path)

    def send(self, server, **options):
        """Gives a function that waits for the answer and checks it."""
        x = small_integers(self.rng, 2, WIDTH)
        connection = server.begin_inference({"x": x}, model=self.name, **options)
        wanted = x @ self.weights["a"] @ self.weights["b"]
        return lambda: np.testing.assert_array_equal(Reply(connection).output("y"), wanted)

    def check(self, server):
        self.send(server)()


@pytest.mark.parametrize("option", ["--model", "--models"])
def test_a_provider_that_is_absent_or_does_not_load_stops_the_start(repository, option):
    repository.add_text("same", "(float[N] x) => (float[N] y) { y = Identity(x) }")
    source = repository.file("same") if option == "--model" else repository.path
    # These stand-ins are enough for troupe, and lack most of what the provider links to.
    ended = subprocess.run(
        command("--device", "cuda:0", option, source),
        env=environment(LD_LIBRARY_PATH=str(STANDINS)),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    cause = "CUDA provider does not load" if has_provider() else "has no CUDA provider"
    assert (ended.returncode, ended.stdout) == (1, ""), ended.stderr
    assert "cannot run ONNX models on cuda:0" in ended.stderr and cause in ended.stderr


@needs_provider
def test_weights_are_in_the_region_and_a_run_takes_nothing_from_the_driver(repository):
    model = Products(repository, "only")
    with GpuServer("--models", repository.path) as server:
        assert server.control("only", "load").status == 200
        assert server.count("resident_bytes", "only") == 8 * MIB
        watched = ["cudaMalloc", "cudaStreamCreateWithFlags", "cudaStreamCreateWithPriority"]
        before = [server.calls(each) for each in watched]
        assert before[0] == STARTING_ALLOCATIONS
        products = server.calls("cublasSgemm")
        model.check(server)
        assert server.calls("cublasSgemm") == products + 2
        assert [server.calls(each) for each in watched] == before

        assert server.control("only", "unload").status == 200
        server.wait_for(live_bytes=0)
        assert server.control("only", "load").status == 200
        model.check(server)


@needs_provider
def test_models_are_evicted_and_restored(repository, rng):
    models = [Products(repository, f"m{number}") for number in range(5)]
    with GpuServer("--models", repository.path, "--limit", "20MiB", "--streams", 2) as server:
        for model in models + models:
            model.check(server)
        assert server.count("evictions_total") >= 5
        picks = rng.integers(len(models), size=20)
        for check in [models[at].send(server, tenant=f"t{at % 2}") for at in picks]:
            check()
        assert server.calls("cublasCreate") == 2 * len(models)  # One to load, and one to run.
        assert server.stats()["peak_reserved_bytes"] <= 20 * MIB
        for model in models:  # Until then, their saved weights are in pinned memory.
            assert server.control(model.name, "unload").status == 200


@needs_provider
@pytest.mark.parametrize("options", [[], ["--own-arena"]])
def test_serves_one_file(repository, options):
    model = Products(repository, "only")
    with GpuServer("--model", model.path, "--name", "only", *options) as server:
        server.holds_only_weights = lambda stats: stats["live_bytes"] == server.weight_bytes
        model.check(server)
        assert (server.calls("cudaMalloc") > STARTING_ALLOCATIONS) == bool(options)


@needs_provider
def test_only_the_chosen_gpu_is_touched(repository):
    model = Products(repository, "only")
    with GpuServer("--models", repository.path, device="cuda:1") as server:
        model.check(server)
        assert server.control("only", "unload").status == 200
        server.wait_for(live_bytes=0)
        assert server.calls("devices") == 1


@needs_provider
def test_a_run_is_bounded_on_the_gpu_and_on_the_host(repository):
    repository.add_text("gpu", "(int64[1] n) => (float[N] y) { y = ConstantOfShape(n) }")
    # The provider has no such kernel.
    repository.add_text("host", "(int64[1] n) => (float[N] y) { s = Squeeze(n) y = HannWindow(s) }")
    with GpuServer("--models", repository.path, "--tenant-limit", "8MiB") as server:
        for name, words in (("gpu", "budget of 8.00 MiB"), ("host", "host memory")):
            server.infer({"n": np.array([2**30])}, model=name).expect_error(413, words)
            assert server.infer({"n": np.array([5])}, model=name).output("y").size == 5


@needs_provider
def test_guards_copy_only_the_values_that_they_read(repository, rng):
    repository.add_text(
        "reals",
        """(float[N, 4] x) => (float[N, 4] y) {
            w = Constant<value = float[4, 4] {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1}>()
            a = MatMul(x, w) b = Relu(a) c = Div(b, a) y = MatMul(c, w) }""",
    )
    repository.add_text(
        "empty", "(float[N, M] x) => (float[N, M] y) { a = Relu(x) y = Hardmax(a) }"
    )
    repository.add_text("integers", "(int32[N] a, int32[N] b) => (int32[N] y) { y = Div(a, b) }")
    with GpuServer("--models", repository.path) as server:
        assert server.control("reals", "load").status == 200
        copies = server.calls("cudaMemcpy") + server.calls("cudaMemcpyAsync")
        assert server.infer({"x": small_integers(rng, 3, 4)}, model="reals").status == 200
        assert server.calls("cublasSgemm") == 2
        # One of the input, and one of the output.
        assert server.calls("cudaMemcpy") + server.calls("cudaMemcpyAsync") == copies + 2

        server.infer({"x": small_integers(rng, 3, 0)}, model="empty").expect_error(400, "Hardmax")
        operands = {"a": np.array([6, 7], np.int32), "b": np.array([3, 0], np.int32)}
        server.infer(operands, model="integers").expect_error(400, "divided by zero")
