"""Tensors on one stream, and the models that are made of them."""

import random

import pytest
import torch
from machine import MIB, SIMULATED, empty, filled, holds
from torch import nn


def test_the_chosen_allocator_is_the_one_in_use(request):
    wanted = {"troupe": "troupe", "pytorch": "native"}[request.config.option.allocator]
    assert torch.cuda.get_allocator_backend() == wanted


def test_tensors_are_aligned_to_512_bytes_and_never_overlap(seed):
    choose = random.Random(seed)
    live = []
    for _ in range(2000):
        live.append(empty(int(2 ** choose.uniform(0, 23))))
        if choose.random() < 0.45:
            live.pop(choose.randrange(len(live)))
    spans = sorted((each.data_ptr(), each.numel()) for each in live)
    assert all(start % 512 == 0 for start, _ in spans)
    assert all(a + size <= b for (a, size), (b, _) in zip(spans, spans[1:], strict=False))


def test_an_empty_tensor_has_no_memory():
    nothing = empty(0)
    nothing.record_stream(torch.cuda.Stream())
    assert nothing.data_ptr() == 0


def test_a_storage_keeps_its_bytes_when_it_grows_or_is_cloned_lazily():
    tensor = filled(1000, 3)
    tensor.resize_(3 * MIB)
    assert holds(tensor[:1000], 3)
    lazy = torch._lazy_clone(tensor)
    lazy[:10].copy_(filled(10, 4))
    assert holds(lazy[10:1000], 3) and holds(lazy[:10], 4) and holds(tensor[:1000], 3)


@pytest.mark.parametrize("on_side_stream", [False, True])
def test_other_libraries_allocate_by_pointer(on_side_stream):
    before = torch.cuda.memory_allocated()
    stream = torch.cuda.Stream() if on_side_stream else None
    pointer = torch.cuda.caching_allocator_alloc(1024, stream=stream)
    assert torch.cuda.memory_allocated() == before + 1024
    torch.cuda.caching_allocator_delete(pointer)
    assert torch.cuda.memory_allocated() == before


def test_caching_can_be_turned_off_while_tensors_live():
    before = torch.cuda.memory_allocated()
    earlier = filled(MIB, 1)
    torch.cuda.caching_allocator_enable(False)
    try:
        uncached = filled(MIB, 2)
        del earlier
    finally:
        torch.cuda.caching_allocator_enable(True)
    assert holds(uncached, 2) and torch.cuda.memory_allocated() == before


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16], ids=str)
def test_training_reaches_a_steady_state(precision, compare):
    block = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
    model = nn.Sequential(
        nn.Embedding(1000, 128),
        nn.TransformerEncoder(block, 2, enable_nested_tensor=False),
        nn.Linear(128, 1000),
    ).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    figures = []
    for step in range(12):
        words = torch.randint(1000, (8, 16 + step % 4 * 24)).cuda()
        with torch.autocast("cuda", precision, enabled=precision != torch.float32):
            loss = nn.functional.cross_entropy(model(words).flatten(0, 1), words.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        compare(loss)
        figures.append((torch.cuda.memory_allocated(), torch.cuda.memory_reserved()))
    assert figures[11] == figures[7]
    compare(*model.parameters())


def test_convolutions_may_search_for_their_fastest_algorithm():
    layer = nn.Conv2d(16, 32, 3, bias=False).cuda()
    with torch.backends.cudnn.flags(enabled=torch.backends.cudnn.enabled, benchmark=True):
        layer(torch.randn(8, 16, 64, 64).cuda()).sum().backward()
    assert layer.weight.grad.shape == layer.weight.shape


def test_gpt2_trains_and_generates(compare):
    import transformers

    with torch.device("cuda"):
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config())
    optimizer = torch.optim.AdamW(model.parameters())
    for length in 64, 96, 32:
        words = torch.randint(50257, (2, length)).cuda()
        loss = model(words, labels=words).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        compare(loss)
    weights = sum(each.nbytes for each in model.parameters())
    assert torch.cuda.memory_allocated() >= 3 * weights

    model.eval()
    model.generation_config.eos_token_id = None
    if SIMULATED:  # A kernel would say when to stop.
        turns = iter(range(12))
        model._has_unfinished_sequences = lambda *_, **__: next(turns, None) is not None
    prompt = torch.randint(50257, (2, 8)).cuda()
    text = model.generate(prompt, max_new_tokens=12, do_sample=False, pad_token_id=0)
    assert text.shape == (2, 20) and text.is_cuda
    compare(text, *model.parameters())


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_a_data_loaders_forked_workers_leave_the_parent_whole():
    kept = filled(MIB, 5)
    doomed = [filled(MIB, 6)]
    loader = torch.utils.data.DataLoader(
        torch.arange(64),
        batch_size=8,
        num_workers=2,
        pin_memory=True,
        multiprocessing_context="fork",
        worker_init_fn=lambda _: doomed.clear(),  # Each frees its copy of a tensor.
    )
    batches = [each.cuda(non_blocking=True) for each in loader]
    assert torch.cat([each.cpu() for each in batches]).tolist() == list(range(64))
    assert holds(kept, 5) and holds(doomed[0], 6)
