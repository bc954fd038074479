"""Forwards under a limit, on the CPU, where values are real."""

import concurrent.futures
import gc
import inspect
import random
import signal
import subprocess
import sys
import threading

import pytest
import torch
import troupe
from models import MIB, WIDTH, Calls, batch, same_state, stack, stats, twins
from torch import nn
from troupe.torch import page, sleep, wake


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
def test_a_model_of_twice_the_limit_gives_the_same_bits(cpu, mode):
    plain, paged = twins(stack(), cpu)
    saved = stats(paged).saved_bytes
    for _ in range(3):
        with mode():
            x = batch()
            assert torch.equal(paged(x), plain(x))
    assert cpu.stats().peak_reserved_bytes <= 8 * MIB < stats(paged).bytes
    assert stats(paged).saved_bytes == saved


@torch.no_grad()
def test_a_loop_keeps_part_of_the_model(cpu):
    cpu.set_limit("14MiB")
    _, paged = twins(stack(), cpu)
    paged(batch())
    before = stats(paged).loaded_bytes
    for _ in range(4):
        paged(batch())
    assert stats(paged).loaded_bytes - before < 4 * 8 * MIB


@torch.no_grad()
def test_the_next_layer_is_loaded_while_one_runs(cpu):
    def body(self, x):
        x = self.layers[0](x)
        deadline = threading.Timer(20, lambda: None)
        deadline.start()
        while stats(self).resident_bytes < 2 * MIB and deadline.is_alive():
            pass
        deadline.cancel()
        return stats(self).resident_bytes

    _, paged = twins(Calls(body, layers=stack()), cpu)
    assert paged(batch()) >= 2 * MIB


@torch.no_grad()
def test_a_model_that_fits_is_declared_once_and_moves_nothing(cpu, monkeypatch):
    plain, paged = twins(stack(5), cpu)
    paged(x := batch())
    leases, lease = [], troupe.torch._cursor._Lease
    monkeypatch.setattr(troupe.torch._cursor, "_Lease", lambda *a: leases.append(a) or lease(*a))
    loaded = stats(paged).loaded_bytes
    assert torch.equal(paged(x), plain(x))
    assert (len(leases), stats(paged).loaded_bytes) == (1, loaded)

    cpu.set_limit("2MiB")
    assert torch.equal(paged(x), plain(x))


@torch.no_grad()
def test_layers_may_run_in_any_order(cpu):
    def body(self, x):
        for index in order:
            x = self.layers[index](x)
        return x

    plain, paged = twins(Calls(body, layers=stack()), cpu)
    for seed in range(8):
        order = random.Random(seed).choices(range(16), k=12)
        assert torch.equal(paged(x := batch()), plain(x))


@torch.no_grad()
def test_threads_and_models_share_room_for_one_layer(cpu):
    cpu.set_limit("1.5MiB")
    pairs = [twins(stack(4), cpu) for _ in range(3)]
    x = batch()

    @torch.no_grad()
    def run(turn):
        plain, paged = pairs[turn % 3]
        return torch.equal(paged(x), plain(x)) and same_state(paged[1], plain[1])

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        assert all(threads.map(run, range(24), timeout=120))


@torch.no_grad()
def test_a_parent_and_another_paged_model_nest_in_room_for_one_layer(cpu):
    def body(self, x):
        scale = self.scale[1]  # A view, which outlives this layer's turn.
        x = self.other(self.layers(x @ self.layers[2][0].weight.T))
        return x * scale

    cpu.set_limit("1.5MiB")
    scale = nn.Parameter(torch.randn(WIDTH, WIDTH))
    plain, paged = twins(Calls(body, layers=stack(3), scale=scale), cpu)
    plain.other, paged.other = twins(stack(2), cpu)
    for _ in range(2):
        assert torch.equal(paged(x := batch()), plain(x))


@torch.no_grad()
def test_a_weight_that_a_forward_returns_or_keeps_stays_right(cpu):
    def body(self, x):
        self.kept = self.layers[0][0].weight.detach().t()
        return self.layers[1][0].weight[:4]

    plain, paged = twins(Calls(body, layers=stack(2)), cpu)
    ours, theirs = paged(None), plain(None)
    sleep(paged)
    assert torch.equal(ours, theirs) and torch.equal(paged.kept, plain.kept)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
def test_what_a_forward_changes_survives_eviction(cpu, mode):
    def body(self, x):
        self.calls += 1
        x = self.norm(self.table(x))
        return self.instance(x.T.unsqueeze(0))

    model = Calls(
        body,
        table=nn.Embedding(9, WIDTH, max_norm=1.0),
        norm=nn.BatchNorm1d(WIDTH),
        instance=nn.InstanceNorm1d(WIDTH, track_running_stats=True),
        calls=nn.Buffer(torch.zeros(())),
    )
    plain, paged = twins(model.train(), cpu)
    for _ in range(3):
        x = torch.randint(9, (5,))
        with mode():
            assert torch.equal(paged(x), plain(x))
        sleep(paged)
    assert same_state(paged, plain) and paged.calls == 3


def test_training_gives_the_same_weights(cpu):
    cpu.set_limit("2MiB")
    pair = twins(stack(4).train(), cpu)
    inputs = [batch() for _ in range(3)]
    for model in pair:
        optimizer = torch.optim.AdamW(model.parameters())
        for x in inputs:
            model(x).square().sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    assert same_state(*pair)


@torch.no_grad()
def test_recurrent_and_attention_layers_run(cpu):
    def body(self, x):
        x = self.lstm(x)[0]
        return self.attention(x, x, x)[0]

    model = Calls(body, lstm=nn.LSTM(WIDTH, 64), attention=nn.MultiheadAttention(64, 4))
    plain, paged = twins(model.eval(), cpu)
    assert torch.equal(paged(x := batch()), plain(x))


@torch.no_grad()
def test_autocast_converts_as_usual(cpu):
    plain, paged = twins(stack(), cpu)
    with torch.autocast("cpu"):
        assert torch.equal(paged(x := batch()), plain(x))


@torch.no_grad()
def test_an_error_in_a_forward_leaves_nothing_pinned(cpu):
    plain, paged = twins(stack(), cpu)
    hook = paged[5].register_forward_hook(lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        paged(batch())
    cpu.sync().get()
    hook.remove()
    assert torch.equal(paged(x := batch()), plain(x))


@torch.no_grad()
def test_a_forward_that_waits_for_room_answers_ctrl_c(cpu):
    plain, paged = twins(stack(), cpu)
    main = threading.get_ident()
    pressure = cpu.pressure()
    interrupter = threading.Thread(
        target=lambda: (pressure.get(), signal.pthread_kill(main, signal.SIGINT))
    )
    with cpu.allocate("8MiB"), pytest.raises(KeyboardInterrupt):
        interrupter.start()
        paged(batch())
    interrupter.join()
    assert torch.equal(paged(x := batch()), plain(x))


@torch.no_grad()
def test_wake_holds_a_model_until_sleep(cpu):
    plain, paged = twins(stack(4), cpu)
    _, other = twins(stack(), cpu)
    wake(paged)
    address = paged[0][0].weight.data_ptr()
    other(batch())
    assert stats(paged).resident_bytes == stats(paged).bytes
    assert sleep(paged) == stats(paged).bytes and stats(paged).resident_bytes == 0
    wake(paged)
    assert paged[0][0].weight.data_ptr() == address
    assert torch.equal(paged(x := batch()), plain(x))
    with pytest.raises(troupe.OutOfMemory):
        wake(other)


@torch.no_grad()
def test_a_budget_bounds_a_model(cpu):
    budget = cpu.make_budget("tenant", "3MiB")
    plain, paged = twins(stack(), cpu, budget=budget, name="tenant's model")
    assert torch.equal(paged(x := batch()), plain(x))
    assert 0 < budget.stats().peak_used_bytes <= 3 * MIB
    assert cpu.evictions()[-1].region == "tenant's model"


def test_a_dropped_model_gives_its_memory_back(cpu):
    paged = page(stack(4), cpu)
    paged(batch())
    del paged
    gc.collect()
    with cpu.make_stream().async_allocate("8MiB", timeout=20).get():
        assert cpu.stats().paging.bytes == 0


def test_the_forward_keeps_its_signature(cpu):
    assert list(inspect.signature(page(stack(1), cpu).forward).parameters) == ["input"]


def test_after_shutdown_a_model_raises():
    with troupe.Runtime(shared=False) as runtime:
        paged = page(stack(1), runtime.device("cpu"))
        wake(paged)
    for use in lambda: paged(batch()), lambda: print(paged[0][0].weight):
        with pytest.raises(troupe.ShutDown):
            use()


def test_the_process_exits_with_daemon_threads_in_forwards():
    program = """if True:
        import threading, torch, troupe.torch
        cpu = troupe.Runtime(shared=True, limit="8MiB").device("cpu")
        inside = threading.Barrier(3)

        def serve(forever):
            model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(8)))
            troupe.torch.page(model, cpu)
            model[2].register_forward_hook(lambda *_: (inside.wait(), forever(model))[0])
            with torch.no_grad():
                model(torch.ones(512))

        def compute(model):
            while True:
                model[2].forward(torch.ones(64, 512))

        for forever in compute, lambda _: threading.Event().wait():
            threading.Thread(target=serve, args=[forever], daemon=True).start()
        inside.wait()"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()


def test_what_cannot_be_paged_is_refused_by_name(cpu):
    sparse = Calls(None, edges=nn.Buffer(torch.eye(3).to_sparse()))
    with torch.device("meta"):
        empty = nn.Linear(2, 2)
    for model, device, error, words in (
        (torch.zeros(1), cpu, TypeError, "must be a torch.nn.Module"),
        (stack(1), "cpu", TypeError, "runtime.device"),
        (nn.ReLU(), cpu, ValueError, "no parameters"),
        (page(stack(1), cpu), cpu, ValueError, '"0.0.weight" is paged already'),
        (nn.LazyLinear(3), cpu, ValueError, '"weight" has no shape yet'),
        (sparse, cpu, TypeError, '"edges", which is not a plain dense tensor'),
        (empty, cpu, ValueError, '"weight" is on the meta device'),
    ):
        with pytest.raises(error, match=words):
            page(model, device)
    with pytest.raises(ValueError, match="is not paged"):
        sleep(stack(1))
    with pytest.raises(troupe.NotSupported, match="inside a paged model's forward"):
        page(Calls(lambda self, x: sleep(self), layers=stack(1)), cpu)(None)


def test_a_layer_above_the_limit_is_refused_and_the_model_is_as_it_was(cpu):
    model = Calls(None, small=nn.Linear(2, 2), large=nn.Linear(2048, 2048))
    with pytest.raises(troupe.OutOfMemory, match='the layer "large" needs 16.* limit of cpu'):
        page(model, cpu)
    with pytest.raises(troupe.OverBudget, match='the budget "tenant"'):
        page(stack(1), cpu, budget=cpu.make_budget("tenant", "512KiB"))
    assert all(type(each) is nn.Parameter for each in model.parameters())
