"""NVIDIA's own clients: tritonclient's repository calls, and perf_analyzer."""

import csv
import json
import subprocess

import tritonclient.http as triton

from .catalog import Model
from .clients import triton_inputs
from .server import PATIENCE, Server
from .setting import Setting


def check_tritonclient(setting: Setting, server: Server, name: str, model: Model) -> None:
    client = triton.InferenceServerClient(server.address, network_timeout=PATIENCE)

    def state() -> tuple[list[str], bool]:
        index = client.get_model_repository_index()
        states = [each["state"] for each in index if each["name"] == name]
        return states, client.is_model_ready(name)

    client.load_model(name)
    client.infer(name, triton_inputs(model.cases[0]))
    config = client.get_model_config(name)
    (stats,) = client.get_inference_statistics(name)["model_stats"]
    states = [state()]
    client.unload_model(name)
    states.append(state())
    client.load_model(name)
    states.append(state())
    setting.check(
        {each["name"] for each in config["input"]} == set(model.cases[0])
        and stats["inference_count"] == 1
        and states == [(["READY"], True), (["UNAVAILABLE"], False), (["READY"], True)],
        f"tritonclient's index, load, unload, config and statistics work for {model.name}",
    )


def check_perf_analyzer(
    setting: Setting, server: Server, name: str, model: Model, merged: bool
) -> None:
    """If the model merges requests, perf_analyzer adds the first dimension itself."""
    data, report = setting.folder / "inputs.json", setting.folder / f"{name}.csv"
    tensors = {
        key: {"content": each.ravel().tolist(), "shape": each.shape[1:] if merged else each.shape}
        for key, each in model.cases[0].items()
    }
    data.write_text(json.dumps({"data": [tensors]}))
    load = ["--concurrency-range", "4", "--request-count", "200", "--input-data", str(data)]
    ended = subprocess.run(
        [setting.perf_analyzer, "-u", server.address, "-m", name, "-f", report, *load],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=PATIENCE,
    )
    label = f"perf_analyzer on {model.name}" + (", with merging," if merged else "")
    if ended.returncode != 0 or not report.exists():
        print(ended.stdout)
        setting.check(False, f"{label} ends with status {ended.returncode} and no report")
        return
    (row,) = csv.DictReader(report.read_text().splitlines())
    rate, computing = float(row["Inferences/Second"]), float(row["Server Compute Infer"])
    setting.check(
        rate > 0 and computing > 0,
        f"{label} reports {rate:.0f} inferences/s, and {computing / 1000:.1f} ms in the engine",
    )


def run(setting: Setting) -> None:
    copies = setting.copy(setting.models, 1)
    merged = next(iter(copies))
    with setting.serve("--limit", "160MiB", "--max-batch", f"{merged}=8") as server:
        for name, model in copies.items():
            check_tritonclient(setting, server, name, model)
        for name, model in copies.items():
            check_perf_analyzer(setting, server, name, model, name == merged)
