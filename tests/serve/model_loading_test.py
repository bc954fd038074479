"""`--models`: making a model's session, and what can go wrong meanwhile."""

import os
import select
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from harness import PATIENCE, Reply, command, environment, wait_until
from repository import HEAD, MIB, save, slow_disk


def test_a_load_holds_up_only_its_own_requests(repository):
    ready, slow = repository.add("ready"), repository.add("slow", external=True)
    with repository.serve("--streams", 1) as server:
        assert server.count("sessions_total") == server.stats()["live_bytes"] == 0
        ready.check(server.ask("ready"))
        with slow_disk(slow) as wait_for_reader:
            pending = [server.accept("slow", [row]) for row in range(3)]
            wait_for_reader()
            assert server.state("slow") == "LOADING"
            assert server.count("waiting_requests", "slow") == 3
            # More than the bound on overtaking, which a session that is being made cannot claim.
            for _ in range(110):
                ready.check(server.ask("ready"))
            server.ask("slow", timeout=20_000).expect_error(504, "deadline")
            pending.pop().close()
            server.wait_for(requests_waiting_for_model=2)
        for row, connection in enumerate(pending):
            slow.check(Reply(connection), [row])
        assert server.state("slow") == "READY"
        assert server.count("sessions_total", "slow") == 1


def test_a_broken_model_fails_only_its_own_requests(repository):
    good = repository.add("good")
    repository.add_broken("text")
    repository.add_text("strings", "(string[N] x) => (string[N] y) { y = Identity(x) }")
    repository.add_text("unknown", "(int64[N] x) => (int64[N] y) { y = Frobnicate(x) }")
    repository.add("partial", external=True).path.with_name("weights.bin").unlink()
    causes = {
        "text": "pars",
        "strings": "'x' is not a tensor of",
        "unknown": "Frobnicate",
        "partial": "weights.bin",
    }
    with repository.serve() as server:
        for name, cause in causes.items():
            reply = server.ask(name)
            reply.expect_error(500, cause)
            reply.expect_error(500, f"'{name}'")
            entry = server.index()[name, "1"]
            assert entry["state"] == "UNAVAILABLE" and cause in entry["reason"]
            assert not server.client().is_model_ready(name)
        assert server.stats()["live_bytes"] == 0 and server.client().is_server_ready()
        good.check(server.ask("good"))
        repository.add("text").check(server.ask("text"))


def test_a_model_that_can_never_fit_says_so(repository):
    small = repository.add("small", mib=2)
    repository.add("large", mib=20)
    repository.add("large_data", mib=20, external=True)
    # The file is tiny, and the optimiser folds this into 32 MiB of weights.
    repository.add_text(
        "folded",
        """(int64[N] x, int64[N] spin) => (float[N] y) {
        shape = Constant<value = int64[1] {8388608}>()
        table = ConstantOfShape<value = float[1] {1}>(shape)
        y = Gather(table, x) }""",
    )
    with repository.serve("--limit", "16MiB") as server:
        small.check(server.ask("small"))
        for name in ("large", "large_data", "folded"):
            server.ask(name).expect_error(507, "16.00 MiB")
        small.check(server.ask("small"))
        assert server.stats()["peak_reserved_bytes"] <= 16 * MIB


@pytest.mark.parametrize(("has_length", "inner_mib"), [(False, 0), (True, 17)])
def test_external_data_is_counted_before_any_is_read(repository, has_length, inner_mib):
    proto = onnx.parser.parse_model(f"""{HEAD} (int64[N] x) => (float[N] y, float[N] z) {{
        y = Gather(inner, x) z = Gather(outer, x) }}""")
    inner = np.zeros(1 + inner_mib * MIB // 4, np.float32)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(inner, "inner"))
    outer = proto.graph.initializer.add(
        name="outer", data_type=onnx.TensorProto.FLOAT, dims=[1024, 8 * 1024]
    )
    outer.data_location = onnx.TensorProto.EXTERNAL
    outer.external_data.add(key="location", value="absent.bin")  # Reading it would give a 500.
    if has_length:
        outer.external_data.add(key="length", value=str(32 * MIB))
    repository.file("a").write_bytes(proto.SerializeToString())
    with repository.serve("--limit", "30MiB") as server:
        server.ask("a").expect_error(507, f"it takes {32 + inner_mib}.00 MiB")


def test_an_optimiser_that_dies_fails_one_load(repository):
    model = repository.add("a", external=True)
    with repository.serve() as server:
        with slow_disk(model) as wait_for_reader:
            pending = server.send("a")
            wait_for_reader()
            (child,) = server.children()
            os.kill(child, signal.SIGKILL)
            Reply(pending).expect_error(500, "'a'")
        server.ask("a").expect_error(500, "'a'")  # The failure is remembered.
        assert server.control("a", "load").status == 200
        model.check(server.ask("a"))


def test_external_data_in_subgraphs_is_in_the_region(repository, rng):
    proto = onnx.parser.parse_model(f"""{HEAD} (int64[N] x, bool first) => (float[N] y) {{
        y = If(first) <then_branch = one () => (float[N] a) {{ a = Gather(table0, x) }},
                       else_branch = two () => (float[N] b) {{ b = Gather(table1, x) }}> }}""")
    tables = rng.random((2, MIB // 4), np.float32)
    for number, branch in enumerate(proto.graph.node[0].attribute):
        branch.g.initializer.append(onnx.numpy_helper.from_array(tables[number], f"table{number}"))
    path = repository.file("a")
    save(proto, path, external=True)
    assert path.stat().st_size < 1000
    with repository.serve() as server:
        x = rng.integers(MIB // 4, size=50)
        for first, table in zip((True, False), tables, strict=True):
            reply = server.infer({"x": x, "first": np.array(first)}, model="a")
            np.testing.assert_array_equal(reply.output("y"), table[x])
            path.with_name("weights.bin").write_bytes(b"")  # The session no longer needs it.
        assert server.count("bytes") >= tables.nbytes


def test_external_data_cannot_lie_outside_the_models_folder(repository):
    path = repository.add("a", external=True).path
    path.with_name("weights.bin").rename(repository.path.parent / "weights.bin")
    proto = onnx.load(path, load_external_data=False)
    for tensor in proto.graph.initializer:
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = "../../../weights.bin"
    path.write_bytes(proto.SerializeToString())
    with repository.serve() as server:
        server.ask("a").expect_error(500, "weights.bin")


@pytest.fixture
def scratch(tmp_path):
    """The folder for both the server's temporary files and its spill file."""
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


def writing_in(folder):
    return {"TMPDIR": str(folder), "TROUPE_SPILL_DIRECTORY": str(folder)}


def watch_child(server):
    """Gives a function that waits for the optimiser's process to end."""
    (child,) = server.children()
    handle = os.pidfd_open(child)

    def wait():
        assert select.select([handle], [], [], PATIENCE / 2)[0], "the child outlived the server"
        os.close(handle)

    return wait


def test_sigterm_during_a_load_answers_its_requests(repository, scratch):
    model = repository.add("a", external=True)
    with repository.serve(env=writing_in(scratch)) as server:
        with slow_disk(model) as wait_for_reader:
            pending = server.send("a")
            wait_for_reader()
            server.process.send_signal(signal.SIGTERM)
            wait_until(lambda: server.get("/v2/health/ready").status == 400, "the stop")
            server.ask("a").expect_error(503, "shutting down")
        model.check(Reply(pending))
        assert server.process.wait(PATIENCE) == 0
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("client_stays", [True, False])
def test_sigterm_ends_a_load_that_hangs(repository, scratch, client_stays):
    model = repository.add("a", external=True)
    exit_timeout = 50 if client_stays else 3_600_000
    with repository.serve("--exit-timeout", exit_timeout, env=writing_in(scratch)) as server:
        with slow_disk(model) as wait_for_reader:
            pending = server.send("a")
            wait_for_reader()
            wait_for_child = watch_child(server)
            if not client_stays:
                pending.close()
            server.process.send_signal(signal.SIGTERM)
            assert server.process.wait(PATIENCE / 2) == 0  # The kernel breaks a lease after 45 s.
            wait_for_child()
    assert not list(scratch.iterdir())


def test_sigterm_during_the_load_of_one_file_exits_cleanly(repository, scratch):
    model = repository.add("a", external=True)
    with slow_disk(model) as wait_for_reader:
        arguments = command("--model", model.path)
        with subprocess.Popen(arguments, env=environment(**writing_in(scratch))) as starting:
            try:
                wait_for_reader()
                starting.terminate()
                assert starting.wait(PATIENCE / 2) == 0
            finally:
                starting.kill()
    assert not list(scratch.iterdir())


def test_files_that_cannot_grow_fail_only_the_loads_that_need_them(repository):
    small = repository.add("small")
    repository.add("large", mib=8)
    models = {name: repository.add(name, mib=4) for name in "abcde"}
    with repository.serve("--limit", "14MiB", launcher=["prlimit", f"--fsize={5 * MIB}"]) as server:
        server.ask("large").expect_error(500, "TMPDIR")
        small.check(server.ask("small"))
        replies = [server.ask(name) for name in models]
        models["a"].check(replies[0])
        replies[-1].expect_error(500, "File too large")
        assert server.client().is_server_ready()


def test_a_kill_leaves_no_file_and_no_child(repository, scratch):
    models = {name: repository.add(name, mib=8) for name in "ab"}
    slow = repository.add("slow", external=True)
    server = repository.serve("--limit", "14MiB", env=writing_in(scratch))
    try:
        for name, model in models.items():
            model.check(server.ask(name))
        descriptors = Path(f"/proc/{server.process.pid}/fd").iterdir()
        files = [each for each in descriptors if each.resolve().parent == scratch]
        assert sum(each.stat().st_size for each in files) > MIB, "nothing was spilled"
        with slow_disk(slow) as wait_for_reader:
            pending = server.send("slow")
            wait_for_reader()
            wait_for_child = watch_child(server)
            server.process.kill()
            wait_for_child()
        pending.close()
    finally:
        server.close()
    assert not list(scratch.iterdir())
