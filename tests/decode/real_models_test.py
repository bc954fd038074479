"""distilgpt2 and gpt2 on the sample requests, against transformers."""

import json
import resource
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from program import Run

ROOT = Path(__file__).resolve().parents[2]
REQUESTS = ROOT / "examples/decode/requests.jsonl"
LIMIT = 256 * 2**20
OWN_MEMORY = 32 * 2**20  # The program's code, stacks and heap, which troupe does not manage.


def download(repository: str) -> Path:
    folder = ROOT / "build/cache/models" / Path(repository).name  # As for scripts/run.
    files = ["config.json", "model.safetensors"]
    try:
        snapshot_download(repository, allow_patterns=files, local_dir=folder)
    except Exception as why:  # The client's errors have no one base.
        pytest.exit(f"Skipped: cannot download {repository}: {why}", returncode=77)
    return folder


def test_every_token_equals_transformers_under_a_limit_smaller_than_either_model() -> None:
    folders = [download("distilbert/distilgpt2"), download("openai-community/gpt2")]
    tenants = "--tenant=chat=6MiB", "--tenant=batch=6MiB"
    run = Run(REQUESTS, f"--limit={LIMIT}", *tenants, *(f"--model={folder}" for folder in folders))
    assert run.code == 0
    assert run.row("device")[0] <= LIMIT
    # The kernel's own count. A child's starts at its parent's, so PyTorch is imported afterwards.
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 <= LIMIT + OWN_MEMORY
    assert sum(run.column("preemptions")) > 0

    import torch
    from transformers import GPT2LMHeadModel

    requests = [json.loads(line) for line in REQUESTS.read_text().splitlines()]
    assert run.column("status") == [
        "cancelled" if "cancel_after" in asked else "done" for asked in requests
    ]
    for folder in folders:
        paged = run.model(folder.name)
        assert LIMIT < paged["weights"] < paged["loaded"]
        assert paged["saved"] == 0
        model = GPT2LMHeadModel.from_pretrained(folder)
        for asked, answer in zip(requests, run.answers, strict=True):
            if asked["model"] == folder.name:
                prompt = torch.tensor([asked["prompt"]])
                count = asked.get("cancel_after", asked["max_tokens"])
                expected = model.generate(prompt, max_new_tokens=count, do_sample=False)
                assert answer["tokens"] == expected[0, prompt.shape[1] :].tolist()
