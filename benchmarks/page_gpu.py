"""Pages models of its own making on a GPU, beside swapping them with `model.to()`."""

import argparse
import copy
import ctypes
import statistics
import sys
import time
from collections.abc import Callable

import torch
import troupe
import troupe.torch
from torch import nn

MIB = 1 << 20
Run = Callable[[], list[torch.Tensor]]


def make_model(layers: int, width: int) -> nn.Sequential:
    def block() -> nn.Module:
        wide = 4 * width
        return nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, wide), nn.GELU(), nn.Linear(wide, width)
        )

    return nn.Sequential(*(block() for _ in range(layers))).eval()


def swap_models(models: list[nn.Sequential], batch: torch.Tensor) -> list[torch.Tensor]:
    outputs = []
    for model in models:
        outputs.append(model.to("cuda")(batch))
        model.to("cpu")
    return outputs


def swap_layers(model: nn.Sequential, batch: torch.Tensor) -> list[torch.Tensor]:
    for layer in model:
        batch = layer.to("cuda")(batch)
        layer.to("cpu")
    return [batch]


def compare(title: str, ours: Run, theirs: Run, rounds: int, has_values: bool) -> bool:
    """Prints a row, and returns False if the outputs differ."""
    seconds: dict[Run, list[float]] = {ours: [], theirs: []}
    outputs = {}
    for _ in range(rounds + 2):
        for run in seconds:
            torch.cuda.synchronize()
            start = time.perf_counter()
            outputs[run] = [each.cpu() for each in run()]
            seconds[run].append(time.perf_counter() - start)
    is_equal = not has_values or all(map(torch.equal, outputs[ours], outputs[theirs]))
    verdict = "Not computed" if not has_values else "Bit-equal" if is_equal else "DIFFERENT"
    paged, other = (statistics.median(each[2:]) * 1e3 for each in seconds.values())
    print(f"| {title} | {paged:.1f} ms | {other:.1f} ms | {verdict} |", flush=True)
    return is_equal


def replay_after_sleep(model: nn.Module, batch: torch.Tensor) -> Run:
    troupe.torch.wake(model)
    model(batch)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = model(batch)

    def run() -> list[torch.Tensor]:
        troupe.torch.sleep(model)
        troupe.torch.wake(model)
        output.zero_()
        graph.replay()
        return [output]

    return run


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small models, and one round")
    is_quick = parser.parse_args().quick
    layers, width, rounds = (16, 512, 1) if is_quick else (16, 2048, 5)
    has_values = not hasattr(ctypes.CDLL("libcuda.so.1"), "troupe_sim_hold")

    troupe.torch.install()
    torch.set_grad_enabled(False)
    gpu = troupe.Runtime().device("cuda:0")
    plain = [make_model(layers, width) for _ in range(2)]
    size = sum(each.nbytes for each in plain[0].parameters())
    batch = torch.randn(256, width).cuda()
    # A budget bounds the paged side. Under one limit, the plain side's weights would evict it.
    budget = gpu.make_budget("weights", size * 3 // 2)
    paged = [troupe.torch.page(copy.deepcopy(each), gpu, budget=budget) for each in plain]
    print(f"{torch.cuda.get_device_name()}, models of {size / MIB:.0f} MiB\n")
    print("| Case | Paged | Plain | Outputs |\n| --- | ---: | ---: | --- |")

    def case(title: str, ours: Run, theirs: Run) -> bool:
        return compare(title, ours, theirs, rounds, has_values)

    results = [
        case(
            "Two models in turn, with room for one and a half, beside model.to()",
            lambda: [each(batch) for each in paged],
            lambda: swap_models(plain, batch),
        )
    ]
    budget.set_limit(size // 2)
    results.append(
        case(
            "One model, with room for half, beside layer.to()",
            lambda: [paged[0](batch)],
            lambda: swap_layers(plain[0], batch),
        )
    )
    budget.set_limit(size * 3 // 2)
    replay = replay_after_sleep(paged[0], batch)
    title = "Sleep, wake and replay a graph, beside model.to()"
    results.append(case(title, replay, lambda: swap_models(plain[:1], batch)))
    troupe.torch.sleep(paged[0])
    plain[0].cuda()
    results.append(case("A model that fits", lambda: [paged[0](batch)], lambda: [plain[0](batch)]))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
