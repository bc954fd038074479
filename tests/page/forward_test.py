"""Forwards under a limit, on the CPU, where values are real."""

import concurrent.futures
import copy
import ctypes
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
from torch.nn.utils import prune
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
def test_fetching_ahead_does_not_push_out_a_large_tied_weight(cpu):
    def body(self, x):
        return self.layers(self.table(x)) @ self.table.weight.T

    cpu.set_limit("18MiB")
    layers = nn.Sequential(*(stack(4) for _ in range(4)))
    _, paged = twins(Calls(body, table=nn.Embedding(10 * WIDTH, WIDTH), layers=layers), cpu)
    x = torch.arange(3)
    paged(x)
    before = stats(paged).loaded_bytes
    for _ in range(4):
        paged(x)
    assert stats(paged).loaded_bytes - before < 4 * 15 * MIB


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


@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.SGD, torch.optim.Adagrad])
@pytest.mark.parametrize("way", [{}, {"foreach": True}, {"fused": True}], ids=str)
def test_training_gives_the_same_weights(cpu, kind, way):
    cpu.set_limit("2MiB")
    pair = twins(stack(4).train(), cpu)
    inputs = [batch() for _ in range(3)]
    for model in pair:
        optimizer = kind(model.parameters(), weight_decay=0.1, **way)
        for x in inputs:
            model(x).square().sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    assert same_state(*pair)


def test_an_optimizer_a_hook_and_a_gradient_from_before_paging_still_count(cpu):
    cpu.set_limit("2MiB")
    plain = stack(4).train()
    paged = copy.deepcopy(plain)
    x, seen = batch(), []
    for model in plain, paged:
        optimizer = torch.optim.AdamW(model.parameters())
        alias = model[1][0].weight
        alias.register_hook(lambda gradient: -gradient)
        alias.register_post_accumulate_grad_hook(lambda each: seen.append(each.grad.clone()))
        model(x).square().sum().backward()
        if model is paged:
            page(model, cpu)
        model(x).square().sum().backward()
        optimizer.step()
        assert alias is model[1][0].weight
    assert same_state(paged, plain) and len(seen) == 4 and torch.equal(seen[1], seen[3])


def test_a_gradient_that_would_miss_the_paged_weight_is_refused(cpu):
    loss = (model := stack(1))(batch()).sum()
    page(model, cpu)
    with pytest.raises(troupe.NotSupported, match="before troupe.torch.page"):
        loss.backward()


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize("limit", ["3MiB", "8MiB"])
@torch.no_grad()
def test_the_fused_paths_of_attention_give_the_same_bits(cpu, limit):
    def body(self, padding):
        y = self.encoder(x, src_key_padding_mask=padding)
        return self.attention(y, y, y)[0]

    cpu.set_limit(limit)
    layer = nn.TransformerEncoderLayer(256, 4, 256, batch_first=True)
    attention = nn.MultiheadAttention(256, 4, batch_first=True)
    model = Calls(body, encoder=nn.TransformerEncoder(layer, 6), attention=attention)
    plain, paged = twins(model.eval(), cpu)
    x = torch.randn(2, 9, 256)
    for padding in None, torch.arange(9) >= torch.tensor([[9], [4]]):
        assert torch.equal(paged(padding), plain(padding))


TRANSFORMS = {
    "vmap": lambda model, x: torch.vmap(model)(x),
    "jvp": lambda model, x: torch.func.jvp(model, (x,), (x,))[1],
    "grad": lambda model, x: torch.func.grad(lambda y: model(y).sum())(x),
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.enable_grad])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_function_transform_gives_the_same_bits(cpu, name, mode):
    plain, paged = twins(stack(10), cpu)
    with mode():
        assert torch.equal(TRANSFORMS[name](paged, x := batch()), TRANSFORMS[name](plain, x))


@torch.no_grad()
def test_torch_compile_leaves_a_paged_model_to_run_as_it_is(cpu):
    def record(graph, inputs):
        compiled.extend(node.target for node in graph.graph.nodes)
        return graph

    compiled = []
    plain, paged = twins(stack(10), cpu)
    whole = torch.compile(paged, backend=record)
    around = torch.compile(lambda x: torch.cos(paged(x)), backend=record)
    for _ in range(2):
        assert torch.equal(whole(x := batch()), plain(x))
        assert torch.equal(around(x), plain(x).cos())
    assert [each for each in compiled if callable(each)] == [torch.cos]


RECORDERS = {
    "torch.jit.script": lambda model, x: torch.jit.script(model),
    "torch.jit.trace": lambda model, x: torch.jit.trace(model, x),
    "torch.export": lambda model, x: torch.export.export(model, (x,)).module(),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", RECORDERS)
def test_recording_is_refused_by_name_and_works_on_a_copy(cpu, name):
    plain, paged = twins(stack(2), cpu)
    with pytest.raises(troupe.NotSupported, match=name):
        RECORDERS[name](paged, x := batch())
    assert torch.equal(paged(x), plain(x))
    assert torch.equal(RECORDERS[name](copy.deepcopy(paged), x)(x), plain(x))


@torch.no_grad()
def test_recurrent_and_attention_layers_run(cpu):
    def body(self, x):
        x = self.lstm(x)[0]
        return self.attention(x, x, x)[0]

    model = Calls(body, lstm=nn.LSTM(WIDTH, 64), attention=nn.MultiheadAttention(64, 4))
    plain, paged = twins(model.eval(), cpu)
    assert torch.equal(paged(x := batch()), plain(x))


@torch.no_grad()
def test_a_linear_layer_may_be_changed_after_paging(cpu):
    plain, paged = twins(stack(3), cpu)
    for model in plain, paged:
        prune.l1_unstructured(model[0][0], "bias", 0.5)
        prune.l1_unstructured(model[1][0], "weight", 0.5)
        model[2][0].weight = nn.Parameter(torch.eye(WIDTH))
    assert torch.equal(paged(x := batch()), plain(x))


@torch.no_grad()
def test_a_function_mode_never_sees_a_weights_own_memory(cpu):
    class Keeper(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            kept.extend(args[1:2] if func is nn.functional.linear else ())
            return func(*args, **(kwargs or {}))

    kept = []
    _, paged = twins(stack(1), cpu)
    with Keeper():
        paged(batch())
    assert len(kept) == 1 and kept[0] is paged[0][0].weight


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
def test_a_write_through_an_address_survives_sleep(cpu):
    _, paged = twins(stack(4), cpu)
    wake(paged)
    saved = stats(paged).saved_bytes
    ctypes.c_float.from_address(paged[2][0].weight[3].data_ptr()).value = 7
    sleep(paged)
    assert paged[2][0].weight[3, 0] == 7 and stats(paged).saved_bytes - saved < 2 * MIB


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(troupe.torch._cursor, "PATIENCE_SECONDS", 0.01)


@pytest.mark.parametrize("error", [troupe.OutOfMemory, troupe.OverBudget])
@torch.no_grad()
def test_what_an_awake_model_leaves_no_room_for_raises(cpu, impatient, error):
    budget = cpu.make_budget("tenant", "5MiB") if error is troupe.OverBudget else None
    plain, paged = twins(stack(2), cpu, budget=budget)
    _, greedy = twins(stack(4 if budget else 7), cpu, budget=budget, name="greedy")
    wake(greedy)
    for use in lambda: paged(batch()), lambda: wake(paged):
        cpu.pressure()  # The program's own watcher does not hide the shortage.
        with pytest.raises(error, match='awake: "greedy"'):
            use()
    with pytest.raises(troupe.TimedOut):
        wake(paged, timeout=0.01)
    sleep(greedy)
    assert torch.equal(paged(x := batch()), plain(x))


@pytest.mark.parametrize("layers", [1, 3])  # As one lease for the whole model, and as several.
@torch.no_grad()
def test_a_forward_may_wait_for_a_thread_that_needs_its_room(cpu, layers):
    def body(self, x):
        x = self.layers(x)
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            x = thread.submit(torch.no_grad()(self.inner[0]), x).result()
            if self is paged:
                self.layers(x)
                thread.submit(lambda: (wake(inner), sleep(inner))).result()
                self.layers(x)
                thread.submit(sleep, self).result()
        return self.layers(x)

    cpu.set_limit("1.5MiB")
    plain, paged = twins(Calls(body, layers=stack(layers)), cpu)
    plain_inner, inner = twins(stack(1), cpu)
    plain.inner, paged.inner = [plain_inner], [inner]
    for _ in range(2):
        assert torch.equal(paged(x := batch()), plain(x))


def test_an_operator_that_is_running_keeps_its_weights_and_others_wait(cpu, impatient):
    @torch.library.custom_op("page_test::stall", mutates_args=())
    def stall(weight: torch.Tensor) -> torch.Tensor:
        inside.set()
        renewed.wait()
        return weight.clone()

    def submit(*arguments):
        leases.append(arguments)
        if inside.is_set() and len(leases) > 2:  # It has twice asked whether room will come.
            renewed.set()
        return lease(*arguments)

    cpu.set_limit("1.5MiB")
    inside, renewed = threading.Event(), threading.Event()
    leases, lease = [], troupe.torch._cursor._Lease
    (plain, paged), (other_plain, other) = twins(stack(1), cpu), twins(stack(1), cpu)
    with concurrent.futures.ThreadPoolExecutor(1) as thread, pytest.MonkeyPatch.context() as patch:
        copied = thread.submit(stall, paged[0][0].weight.detach())
        inside.wait()
        patch.setattr(troupe.torch._cursor, "_Lease", submit)
        try:
            assert torch.equal(other[0][0].weight, other_plain[0][0].weight)
        finally:
            renewed.set()
    assert torch.equal(copied.result(), plain[0][0].weight)


@torch.no_grad()
def test_a_budget_bounds_a_model(cpu):
    budget = cpu.make_budget("tenant", "3MiB")
    plain, paged = twins(stack(), cpu, budget=budget, name="tenant's model")
    assert torch.equal(paged(x := batch()), plain(x))
    assert 0 < budget.stats().peak_used_bytes <= 3 * MIB
    assert cpu.evictions()[-1].region == "tenant's model"


def test_a_dropped_model_gives_its_memory_back(cpu):
    paged = page(stack(4), cpu)
    gc.disable()
    try:
        for mode in torch.enable_grad, torch.no_grad, torch.no_grad:
            with mode():
                paged(batch())
        wake(paged)
        del paged
        with cpu.make_stream().async_allocate("8MiB", timeout=20).get():
            assert cpu.stats().paging.bytes == 0
    finally:
        gc.enable()


def test_a_weight_outlives_its_model(cpu):
    plain, paged = twins(stack(2), cpu)
    view = paged[1][0].weight.detach().t()
    del paged
    assert torch.equal(view, plain[1][0].weight.t())


def test_the_forward_keeps_its_signature(cpu):
    model = page(stack(1), cpu)
    assert list(inspect.signature(model.forward).parameters) == ["input"]
    assert model.forward.__code__ is nn.Sequential.forward.__code__


def test_after_shutdown_a_model_raises():
    with troupe.Runtime(shared=False) as runtime:
        paged = page(stack(1), runtime.device("cpu"))
        wake(paged)
    for use in lambda: paged(batch()), lambda: print(paged[0][0].weight):
        with pytest.raises(troupe.ShutDown):
            use()


def test_the_process_exits_with_daemon_threads_in_forwards():
    program = """if True:
        import atexit, threading

        # This runs after troupe's handlers have stopped the thread. PyTorch itself aborts if the
        # interpreter ends while a thread is in any of its calls, even one that frees a tensor.
        atexit.register(lambda: threads[0].join())

        import torch, troupe.torch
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

        threads = [
            threading.Thread(target=serve, args=[forever], daemon=True)
            for forever in (compute, lambda _: threading.Event().wait())
        ]
        for thread in threads:
            thread.start()
        inside.wait()"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    assert "since the interpreter is exiting" in done.stderr.decode()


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
