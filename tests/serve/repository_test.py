"""`--models`: the folder's layout, and Triton's routes for it."""

import json
import os
import shutil
import subprocess

import pytest
from harness import PATIENCE, Reply, command, environment, triton_inputs, wait_until
from repository import inputs, slow_disk
from tritonclient.utils import InferenceServerException


def test_the_highest_version_is_the_default_and_other_files_are_ignored(repository):
    old, new = repository.add("a", 9), repository.add("a", 10)
    repository.add("a", "latest")
    (repository.path / "a/11").mkdir()
    (repository.path / "a/config.pbtxt").write_text("max_batch_size: 8")
    (repository.path / "empty").mkdir()
    (repository.path / "README").write_text("not a model")
    with repository.serve() as server:
        server.expected_log = r"[^\n]*config\.pbtxt[^\n]*\n"
        assert server.banner.startswith(f"Serving 1 model from {repository.path} on cpu")
        new.check(server.ask("a"))
        old.check(server.ask("a/versions/9"))
        new.check(server.ask("a/versions/10"))
        assert server.count("sessions_total") == 2
        assert set(server.index()) == {("a", "9"), ("a", "10")}
        assert sorted(server.client().get_model_metadata("a")["versions"]) == ["10", "9"]
        assert server.client().get_model_config("a")["max_batch_size"] == 0
        for name in ("a/versions/11", "a/versions/latest", "a/versions/-1", "empty", "README", "b"):
            assert server.ask(name).status == 404, name

        added = repository.add("b")
        assert server.state("b") == "READY"
        added.check(server.ask("b"))
        repository.add("c").check(server.ask("c"))


def test_a_name_never_reaches_outside_the_folder(repository):
    inside = repository.add("inside")
    outside = repository.add("../outside").path.parent.parent.resolve()
    repository.add("..")
    repository.add(".")
    names = ["..", ".", "%2e%2e", "%2E", "..%2Foutside", "%2e%2e%2foutside", "../outside"]
    names += [str(outside).replace("/", "%2F"), "inside%00", "inside%2F..%2F..%2Foutside"]
    names += ["inside/versions/..%2F..%2Foutside%2F1", "inside/versions/1%00", "x" * 5000]
    with repository.serve() as server:
        for name in names:
            assert server.ask(name).status == 404, name
            for route in ("", "/config", "/stats", "/ready"):
                assert server.get(f"/v2/models/{name}{route}").status == 404, name + route
            for action in ("load", "unload"):
                assert server.control(name, action).status == 404, name
        assert set(server.index()) == {("inside", "1")}
        assert server.count("sessions_total") == 0
        inside.check(server.ask("%69nside"))


def test_a_model_named_infer_counts_only_its_inferences(repository):
    model = repository.add("infer")
    with repository.serve() as server:
        assert server.client().get_model_metadata("infer")["name"] == "infer"
        model.check(server.ask("infer"))
        assert server.metrics().total("troupe_serve_requests_total") == 1


def test_tritonclient_reads_the_config_and_the_statistics(repository):
    model = repository.add("a")
    repository.add("b")
    with repository.serve("--max-batch", "b=8") as server:
        client = server.client()
        assert "model_repository" in client.get_server_metadata()["extensions"]
        config = client.get_model_config("a", "1")
        assert (config["name"], config["max_batch_size"]) == ("a", 0)
        assert [(each["name"], each["data_type"], each["dims"]) for each in config["output"]] == [
            ("y", "TYPE_FP32", [-1, len(model.table)]),
            ("spun", "TYPE_INT64", [-1]),
        ]
        config = client.get_model_config("b")  # Triton leaves out the dimension that it merges.
        assert config["max_batch_size"] == 8
        assert config["output"][0]["dims"] == [len(model.table)]

        for _ in range(3):
            result = client.infer("a", triton_inputs(inputs())).get_response()
            assert (result["model_name"], result["model_version"]) == ("a", "1")
        server.ask("a", [10**6]).expect_error(400, "out of data bounds")
        client.infer("b", triton_inputs(inputs([1, 2, 3])))

        (stats,) = client.get_inference_statistics("a", "1")["model_stats"]
        assert (stats["name"], stats["version"]) == ("a", "1")
        assert (stats["inference_count"], stats["execution_count"]) == (3, 3)
        times = stats["inference_stats"]
        assert (times["success"]["count"], times["fail"]["count"]) == (3, 1)
        assert 0 < times["compute_infer"]["ns"] < times["success"]["ns"]
        every = client.get_inference_statistics()["model_stats"]
        counts = {
            each["name"]: (each["inference_count"], each["execution_count"]) for each in every
        }
        assert counts == {"a": (3, 3), "b": (3, 1)}


def test_tritonclient_unloads_and_loads(repository):
    model = repository.add("a")
    repository.add("b")
    with repository.serve() as server:
        client = server.client()
        assert client.is_model_ready("a") and server.state("a") == "READY"
        client.load_model("a")
        client.load_model("a")
        assert server.count("sessions_total") == 1
        assert server.count("resident_bytes", "a") >= model.bytes

        client.unload_model("a")
        server.wait_for(live_bytes=0)
        assert not client.is_model_ready("a") and client.is_server_ready()
        assert server.state("a") == "UNAVAILABLE" and server.index()["a", "1"]["reason"]
        ready = Reply(server.begin("POST", "/v2/repository/index", '{"ready": true}'))
        assert [each["name"] for each in json.loads(ready.body)] == ["b"]
        assert server.ask("a").status == 404

        client.load_model("a")
        assert client.is_model_ready("a")
        model.check(server.ask("a"))
        with pytest.raises(InferenceServerException, match="missing"):
            client.load_model("missing")
        with pytest.raises(InferenceServerException, match="400"):
            client.load_model("a", config="{}", files={"file:1/model.onnx": b"bytes"})
        for body in (b"{", b"[]", {"parameters": {"config": "{"}}):
            assert server.control("a", "load", body).status == 400, body
        for route in ("index", "models/a/load", "models/a/unload"):
            assert server.get(f"/v2/repository/{route}").status == 405
        model.check(server.ask("a"))


def test_an_unload_lets_requests_under_way_finish(repository):
    model = repository.add("a")
    with repository.serve("--streams", 1) as server:
        blocker = server.occupy("a")
        queued = server.accept("a")
        unloading = server.begin_control("a", "unload")
        wait_until(lambda: server.state("a") != "READY", "the unload to begin")
        assert server.ask("a").status == 404
        blocker.close()
        model.check(Reply(queued))
        assert Reply(unloading).status == 200
        server.wait_for(live_bytes=0)


def test_the_old_model_serves_until_a_new_one_has_loaded(repository):
    first = repository.add("a")
    with repository.serve() as server:
        first.check(server.ask("a"))
        server.wait_until_idle()
        one_model = server.stats()["live_bytes"]
        repository.add_broken("a")
        server.control("a", "load").expect_error(500, "'a'")
        first.check(server.ask("a"))

        second = repository.add("a", external=True)
        with slow_disk(second) as wait_for_reader:
            loading = server.begin_control("a", "load")
            wait_for_reader()
            first.check(server.ask("a"))
        assert Reply(loading).status == 200
        second.check(server.ask("a"))
        wait_until(lambda: server.stats()["live_bytes"] < 1.5 * one_model, "the old to be freed")

        third = repository.add("a", 2)
        assert server.control("a", "load").status == 200
        third.check(server.ask("a"))


def test_only_a_session_keeps_a_version_the_default(repository):
    probed = repository.add("probed")
    repository.add_broken("broken")
    first = repository.add("serving")
    with repository.serve() as server:
        assert server.client().is_model_ready("probed")
        server.ask("broken").expect_error(500, "'broken'")
        first.check(server.ask("serving"))
        shutil.rmtree(probed.path.parent)
        server.ask("probed").expect_error(404, "there is no model")
        for name in ("probed", "broken"):
            repository.add(name, 2).check(server.ask(name))
        repository.add("serving", 2)
        first.check(server.ask("serving"))


def test_load_notices_a_new_file_with_the_old_size_and_time(repository):
    with repository.serve() as server:
        for _ in range(2):
            model = repository.add("a")
            os.utime(model.path, (0, 0))
            assert server.control("a", "load").status == 200
            model.check(server.ask("a"))


def test_merging_is_turned_on_for_each_model(repository):
    models = {name: repository.add(name) for name in "abc"}

    def merged(names):
        before = server.stats()["total_merged_requests"]
        blocker = server.occupy("a")
        pending = [server.accept(name, [row]) for row, name in enumerate(names)]
        blocker.close()
        for row, name in enumerate(names):
            models[name].check(Reply(pending[row]), [row])
        return server.stats()["total_merged_requests"] - before

    with repository.serve("--streams", 1, "--max-batch", "a=4", "--max-batch", "b=4") as server:
        for name in models:
            server.client().load_model(name)
        assert merged("ccc") == 0
        assert merged("abcabc") == 4
        server.client().load_model("c", config='{"max_batch_size": 3}')
        assert merged("cccc") == 3


def test_a_model_with_no_rows_to_merge_says_so(repository):
    repository.add_text("a", "(int64[N] x) => (int64 y) { y = ReduceMax<keepdims = 0>(x) }")
    with repository.serve("--max-batch", "a=2") as server:
        server.ask("a").expect_error(500, "'y' has no dynamic first dimension")
        server.client().load_model("a", config='{"max_batch_size": 0}')
        assert server.infer({"x": inputs([3, 7])["x"]}, model="a").output("y") == 7


def test_the_engines_own_arena_serves_a_folder_too(repository):
    models = {name: repository.add(name) for name in "ab"}
    with repository.serve("--own-arena") as server:
        assert server.banner.startswith("Serving 2 models")
        for name, model in models.items():
            model.check(server.ask(name))
        assert server.stats()["paged_bytes"] == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--models", "missing"], "missing"),
        (["--models", ".", "--model", "a.onnx"], "--model"),
        (["--models", ".", "--max-batch", "8"], "--max-batch"),
        (["--models", ".", "--max-batch", "a=0"], "--max-batch"),
        (["--models", ".", "--max-overtaking", "many"], "--max-overtaking"),
    ],
)
def test_bad_options_are_named(arguments, words, tmp_path):
    ended = subprocess.run(
        command(*arguments),
        env=environment(),
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert ended.returncode in (1, 2) and words in ended.stderr
