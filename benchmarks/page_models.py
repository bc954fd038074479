"""Pages four pretrained models on the CPU: their outputs, their memory and their speed."""

import argparse
import hashlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import accelerate
import huggingface_hub
import timm
import torch
import transformers
import troupe
import troupe.torch

SMOLLM, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
T5, RESNET = "google-t5/t5-small", "timm/resnet50.a1_in1k"
MODELS = SMOLLM, GPT2, T5, RESNET
PROMPT = torch.arange(100, 116).unsqueeze(0)
MIB = 1 << 20


def load(name: str, device: troupe.Device | None = None, **options: Any) -> Any:
    """In its checkpoint's own type, and paged if there is a device."""
    if name != RESNET:
        kind: Any = transformers.AutoModelForCausalLM
        if name == T5:
            kind = transformers.AutoModelForSeq2SeqLM
        model = kind.from_pretrained(name, **options)
        return model if device is None else troupe.torch.page(model, device)
    if device is None:
        return timm.create_model(f"hf_hub:{name}", pretrained=True).eval()
    with torch.device("meta"):
        model = timm.create_model(f"hf_hub:{name}").eval()
    checkpoint = huggingface_hub.hf_hub_download(name, "model.safetensors")
    return troupe.torch.page(model, device, checkpoint=checkpoint)


def size_of(model: torch.nn.Module) -> int:
    return sum(each.nbytes for each in (*model.parameters(), *model.buffers()))


def generate(model: Any, tokens: int, **options: Any) -> Any:
    exactly = {"min_new_tokens": tokens, "max_new_tokens": tokens, "do_sample": False}
    mask = torch.ones_like(PROMPT)
    return model.generate(PROMPT, attention_mask=mask, pad_token_id=0, **exactly, **options)


def digest(name: str, model: Any) -> str:
    """Of every logit of eight tokens, or of two images."""
    if name == RESNET:
        images = torch.rand(2, 3, 224, 224, generator=torch.Generator().manual_seed(0))
        with torch.no_grad():
            logits = model(images)
    else:
        done = generate(model, 8, output_logits=True, return_dict_in_generate=True)
        logits = torch.cat(done.logits)
    assert logits.isfinite().all() and logits.std() > 0
    return hashlib.sha256(logits.numpy().tobytes()).hexdigest()


def resident_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith(f"{field}:"))


def run_models(names: list[str], limit: int) -> None:
    """Runs each twice in turn, in a process of its own, and prints what `in_new_process` gives."""
    for kind in "LlamaForCausalLM", "GPT2LMHeadModel", "T5ForConditionalGeneration":
        getattr(transformers, kind)  # Imports its code, which is no part of a model's memory.
    before = resident_bytes("VmRSS")
    device = troupe.Runtime(limit=limit).device("cpu") if limit else None
    models = {name: load(name, device) for name in names}
    digests = [digest(name, model) for _ in range(2) for name, model in models.items()]
    size = sum(map(size_of, models.values()))
    print(json.dumps({"digests": digests, "size": size, "peak": resident_bytes("VmHWM") - before}))


def in_new_process(names: list[str], limit: int = 0) -> Any:
    command = [sys.executable, __file__, "--child", json.dumps([names, limit])]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def compare_outputs() -> bool:
    """Returns False if any differ, or if resident memory shows under half of the saving."""
    print("| Model | Size | Limit | Outputs | Growth of resident memory: plain | Paged |")
    print("| --- | ---: | ---: | --- | ---: | ---: |")
    has_passed = True
    for names in (*([name] for name in MODELS), list(MODELS)):
        plain = in_new_process(names)
        limit = int(plain["size"] * 0.49)
        paged = in_new_process(names, limit)
        is_equal = paged["digests"] == plain["digests"]
        is_smaller = plain["peak"] - paged["peak"] >= (plain["size"] - limit) / 2
        has_passed &= is_equal and is_smaller
        peak = f"{paged['peak'] / MIB:.0f} MiB"
        title = names[0].split("/")[1] if len(names) == 1 else "All four"
        print(
            f"| {title} | {plain['size'] / MIB:.0f} MiB | {limit / MIB:.0f} MiB | "
            f"{'Bit-equal' if is_equal else 'DIFFERENT'} | {plain['peak'] / MIB:.0f} MiB | "
            f"{peak if is_smaller else f'**{peak}**'} |",
            flush=True,
        )
    return has_passed


def take_turns(contenders: dict[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Seconds for each round, after two that warm up. The order rotates."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    order = list(contenders)
    for turn in range(rounds + 2):
        for name in order[turn % len(order) :] + order[: turn % len(order)]:
            start = time.perf_counter()
            contenders[name]()
            seconds[name].append(time.perf_counter() - start)
    return {name: each[2:] for name, each in seconds.items()}


def speed_rows(name: str, rounds: int, tokens: int) -> None:
    plain = load(name)
    limit = size_of(plain) // 2
    with (
        troupe.Runtime(limit=limit) as small,
        troupe.Runtime(limit=4 * limit) as large,
        tempfile.TemporaryDirectory() as folder,
    ):
        models = {
            "plain": plain,
            "fits": load(name, large.device("cpu")),
            "accelerate": load(
                name, device_map="auto", max_memory={"cpu": limit}, offload_folder=folder
            ),
            "paged": load(name, small.device("cpu")),
        }
        assert "disk" in models["accelerate"].hf_device_map.values()

        def runner(model: Any) -> Callable[[], object]:
            return lambda: generate(model, tokens)

        seconds = take_turns({key: runner(model) for key, model in models.items()}, rounds)
    for ours, theirs, title, target in (
        ("paged", "accelerate", "Half its size, beside accelerate's disk offload", 2.0),
        ("fits", "plain", "Twice its size, beside plain PyTorch", 0.95),
    ):
        ratios = [b / a for a, b in zip(seconds[ours], seconds[theirs], strict=True)]
        low, ratio, high = statistics.quantiles(ratios, n=4)
        rates = [f"{tokens / statistics.median(seconds[each]):.1f}" for each in (ours, theirs)]
        shown = f"{ratio:.2f}" if ratio >= target else f"**{ratio:.2f}**"
        print(
            f"| {name.split('/')[1]} | {title} | {' | '.join(rates)} | "
            f"{shown} ({low:.2f} to {high:.2f}) | {target:g} |",
            flush=True,
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["outputs", "speed"])
    parser.add_argument("--rounds", type=int, default=11, choices=range(2, 1000), metavar="N")
    parser.add_argument("--tokens", type=int, default=16, choices=range(1, 1000), metavar="N")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    logging: Any = transformers.logging
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    if options.child:
        run_models(*json.loads(options.child))
        return 0

    print(
        f"PyTorch {torch.__version__} with {torch.get_num_threads()} threads, transformers "
        f"{transformers.__version__}, accelerate {accelerate.__version__}\n"
    )
    has_passed = options.only == "speed" or compare_outputs()
    if options.only != "outputs":
        print("\n| Model | Limit | Tokens a second: troupe | Other | Ratio (quartiles) | Target |")
        print("| --- | --- | ---: | ---: | ---: | ---: |")
        for name in SMOLLM, GPT2:
            speed_rows(name, options.rounds, options.tokens)
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
