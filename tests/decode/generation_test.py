"""Two small random models, against NumPy. The seeds are fixed, since a near tie could round
either way."""

import random
from collections.abc import Callable
from pathlib import Path

import pytest
from program import Request, Run
from reference import Model

MODELS = {
    "large": Model(1, layers=6, width=128, heads=4, vocabulary=2500),
    "small": Model(2, layers=2, width=96, heads=3, vocabulary=1000),
}
PAGE_TOKENS = 128  # Of the large model.
PAGES = 12 * 2**16  # A page for the keys and one for the values, in each of its layers.
TIGHT = 7 * 2**20

Serve = Callable[..., Run]


@pytest.fixture(scope="module")
def serve(tmp_path_factory: pytest.TempPathFactory) -> Serve:
    folder = tmp_path_factory.mktemp("models")
    large = MODELS["large"].save(folder / "large")
    small = MODELS["small"].save(folder / "small", prefix="transformer.")

    def run_and_check(requests: list[Request], limit: int = 2**30, **tenants: int) -> Run:
        tenants = tenants or {"chat": 8 * PAGES}
        budgets = [f"--tenant={name}={size}" for name, size in tenants.items()]
        run = Run(requests, "--model", large, "--model", small, f"--limit={limit}", *budgets)
        assert run.code == int("failed" in run.column("status"))
        for asked, answer in zip(requests, run.answers, strict=True):
            MODELS[asked["model"]].assert_greedy(asked["prompt"], answer["tokens"])
            assert (answer["status"] == "done") == (len(answer["tokens"]) == asked["max_tokens"])
        assert 0 < run.row("device")[0] <= limit
        for name, size in tenants.items():
            assert run.row(f"tenant {name}")[0] <= size
        return run

    return run_and_check


def ask(length: int, tokens: int, model: str = "large", tenant: str = "chat") -> Request:
    prompt = random.Random(length).choices(range(MODELS[model].config["vocab_size"]), k=length)
    return {"model": model, "tenant": tenant, "prompt": prompt, "max_tokens": tokens}


def test_requests_share_steps_and_leave_when_they_end(serve: Serve) -> None:
    run = serve([ask(1, 12), ask(5, 3), ask(9, 7)])
    assert [answer["line"] for answer in run.as_they_ended] == [2, 3, 1]
    assert run.model("large")["steps"] < 12 + 3 + 7
    assert len(set(run.answers[0]["tokens"])) > 6  # The model is not stuck on one token.
    assert run.model("small")["loaded"] == 0


def test_a_prompt_of_several_batches_reaches_the_last_position(serve: Serve) -> None:
    run = serve([ask(297, 3, "small"), ask(2, 4, "small") | {"prompt": [0, 767, 768, 999]}])
    assert run.column("status") == ["done", "done"]


def test_paging_changes_no_token(serve: Serve) -> None:
    requests = [ask(3, 8), ask(7, 6, tenant="batch"), ask(4, 8, "small"), ask(6, 5, "small")]
    roomy = serve(requests, chat=2 * PAGES, batch=PAGES)
    tight = serve(requests, TIGHT, chat=2 * PAGES, batch=PAGES)
    assert tight.column("status") == ["done"] * 4
    assert tight.column("tokens") == roomy.column("tokens")

    fits, paged = roomy.model("large"), tight.model("large")
    assert (fits["loaded"], fits["evictions"]) == (fits["weights"], 0)
    assert paged["loaded"] > 2 * paged["weights"]
    assert paged["evictions"] > 0
    assert paged["saved"] == 0
    assert 'of large, for the task "' in tight.report


@pytest.mark.parametrize("limit", [2**30, TIGHT])
def test_the_youngest_is_preempted_and_recomputes(serve: Serve, limit: int) -> None:
    run = serve([ask(PAGE_TOKENS - 2, 6), ask(PAGE_TOKENS - 3, 6)], limit, chat=2 * PAGES)
    assert run.column("status") == ["done", "done"]
    assert run.column("preemptions") == [0, 1]


def test_a_cache_takes_only_the_pages_of_its_tokens(serve: Serve) -> None:
    requests = [ask(PAGE_TOKENS - 1, 2), ask(PAGE_TOKENS - 1, 3, tenant="batch")]
    run = serve(requests, chat=8 * PAGES, batch=8 * PAGES)
    assert (run.row("tenant chat")[0], run.row("tenant batch")[0]) == (PAGES, 2 * PAGES)


def test_a_full_tenant_holds_up_no_other(serve: Serve) -> None:
    requests = [ask(2, 20), ask(3, 2), ask(4, 2, tenant="batch")]
    run = serve(requests, chat=PAGES, batch=PAGES)
    assert [answer["line"] for answer in run.as_they_ended] == [3, 1, 2]


def test_a_request_that_outgrows_its_tenant_fails_alone(serve: Serve) -> None:
    run = serve([ask(PAGE_TOKENS - 1, 5), ask(PAGE_TOKENS + 1, 1), ask(3, 4)], chat=PAGES)
    assert run.column("status") == ["failed", "failed", "done"]
    assert [len(tokens) for tokens in run.column("tokens")] == [2, 0, 4]
    assert all('"chat"' in answer["error"] for answer in run.answers[:2])


def test_a_cancelled_request_gives_its_memory_to_the_next(serve: Serve) -> None:
    run = serve([ask(2, 200) | {"cancel_after": 3}, ask(3, 4)], chat=PAGES)
    assert run.column("status") == ["cancelled", "done"]
    assert len(run.answers[0]["tokens"]) == 3


def test_a_request_is_cancelled_while_it_waits_for_memory(serve: Serve) -> None:
    run = serve([ask(2, 20), ask(3, 4) | {"timeout_ms": 0}, ask(4, 2)], chat=PAGES)
    assert [answer["line"] for answer in run.as_they_ended] == [2, 1, 3]
    assert run.column("status") == ["done", "cancelled", "done"]


def test_a_timeout_does_not_outlast_its_request(serve: Serve) -> None:
    assert serve([ask(2, 2) | {"timeout_ms": 86_400_000}]).column("status") == ["done"]


def test_the_end_token_ends_an_answer(tmp_path: Path) -> None:
    model = Model(3, layers=1, width=16, heads=2, vocabulary=50)
    end = model.config["eos_token_id"] = int(model.scores([7])[0].argmax())
    asked = {"model": "m", "tenant": "chat", "prompt": [7], "max_tokens": 9}
    run = Run([asked], "--model", model.save(tmp_path / "m"))
    assert (run.code, run.column("status"), run.column("tokens")) == (0, ["done"], [[end]])


def test_a_step_that_throws_fails_only_its_own_requests(tmp_path: Path) -> None:
    model = Model(3, layers=1, width=16, heads=2, vocabulary=50)
    model.tensors["wpe.weight"][2, 0] = float("nan")
    asked = {"model": "m", "tenant": "chat", "prompt": [7], "max_tokens": 9}
    folder = model.save(tmp_path / "m")
    run = Run([asked, asked | {"max_tokens": 2}], "--model", folder, "--tenant=chat=128KiB")
    assert (run.code, run.column("status")) == (1, ["failed", "done"])
    assert "scores are not finite" in run.answers[0]["error"]
    assert run.answers[0]["tokens"] == run.answers[1]["tokens"]
