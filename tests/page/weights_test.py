"""Weights outside a forward. Each case begins with none of them in memory."""

import copy
import io
import pickle

import numpy
import pytest
import safetensors.torch
import torch
import troupe
from models import WIDTH, Calls, batch, same_state, stack, twins
from torch import nn
from troupe.torch import page, sleep


@pytest.fixture
def pair(cpu):
    return twins(stack(2), cpu)


def weight(model):
    return model[1][0].weight


READS = {
    "repr": repr,
    "format": lambda w: f"{w[0, 0]:.4f}",
    "data": lambda w: w.data.clone(),
    "view": lambda w: w.t()[3:9, ::2].unsqueeze(0),
    "reshape that copies": lambda w: w.t().reshape(-1),
    "bits": lambda w: w.detach().view(torch.int32),
    "split": lambda w: w.chunk(4)[2],
    "item": lambda w: w[2, 3].item(),
    "tolist": lambda w: w[:2].tolist(),
    "numpy": lambda w: w.detach().numpy().tobytes(),
    "asarray": lambda w: numpy.asarray(w.detach()).tobytes(),
    "cat": lambda w: torch.cat([w, w]),
    "index": lambda w: w[torch.tensor([4, 1])],
    "convert": lambda w: w.half(),
    "copy out": lambda w: torch.empty(WIDTH, WIDTH).copy_(w),
    "deepcopy": copy.deepcopy,
    "pickle": lambda w: pickle.loads(pickle.dumps(w)),
    "new parameter": lambda w: nn.Parameter(w.detach()) * 2,
    "facts": lambda w: (w.shape, w.dtype, w.device, w.requires_grad, isinstance(w, nn.Parameter)),
}


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_every_way_to_read_gives_the_value(pair, mode):
    plain, paged = pair
    for name, read in READS.items():
        sleep(paged)
        with mode():
            ours, theirs = read(weight(paged)), read(weight(plain))
            sleep(paged)
            assert torch.equal(ours, theirs) if torch.is_tensor(theirs) else ours == theirs, name


ROWS = [*torch.ones(2, WIDTH)]
CHANGES = {
    "in place": lambda w: w.mul_(2),
    "data": lambda w: w.data.add_(1),
    "view": lambda w: w.t()[5].zero_(),
    "assignment": lambda w: w.__setitem__(3, 7.0),
    "out": lambda w: torch.add(torch.ones(WIDTH, WIDTH), 1, out=w),
    "list": lambda w: torch._foreach_add_([w], 3),
    "lists": lambda w: torch._foreach_addcmul_([w[0], w[1].clone()], ROWS, ROWS, torch.ones(2)),
    "init": nn.init.eye_,
}


@torch.no_grad()
def test_every_change_survives_eviction(pair):
    plain, paged = pair
    for name, change in CHANGES.items():
        for model in pair:
            change(weight(model))
        sleep(paged)
        assert same_state(paged, plain), name
    for model in pair:
        model.state_dict()["0.0.bias"].add_(1)
    assert same_state(paged, plain)


def assign_data(w):
    w.data = torch.zeros(WIDTH, WIDTH)


def lend_data(w):
    borrower = torch.zeros(WIDTH, WIDTH)
    borrower.data = w
    return borrower.sum()


REFUSED = {
    "data_ptr": lambda w: w.data_ptr(),
    "storage": lambda w: w.untyped_storage().data_ptr(),
    "storage's bytes": lambda w: w.untyped_storage().clone(),
    "dlpack": lambda w: torch.from_dlpack(w.detach()),
    "capsule": lambda w: torch.utils.dlpack.to_dlpack(w),
    "set_": lambda w: torch.empty(0).set_(w),
    "resize_": lambda w: w.detach().resize_(3),
    "t_": lambda w: w.t_(),
    "share_memory_": lambda w: w.share_memory_(),
    "apply_": lambda w: w.detach().apply_(abs),
    "new data": assign_data,
    "lent data": lend_data,
    "safetensors": lambda w: safetensors.torch.save({"weight": w}),
}


@pytest.mark.parametrize("name", REFUSED)
@torch.no_grad()
def test_what_needs_the_memory_itself_is_refused(pair, name):
    plain, paged = pair
    with pytest.raises((troupe.NotSupported, RuntimeError, BufferError), match="paged weight"):
        REFUSED[name](weight(paged))
    assert same_state(paged, plain)


def test_an_array_of_a_weight_cannot_be_written(pair):
    with pytest.raises(ValueError, match="read-only"):
        weight(pair[1]).detach().numpy()[0] = 0


def test_a_state_dict_saves_and_loads(pair):
    plain, paged = pair
    torch.save(paged.state_dict(), file := io.BytesIO())
    paged.load_state_dict((other := stack(2)).state_dict())
    sleep(paged)
    assert same_state(paged, other)
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert same_state(other, plain)


def test_safetensors_saves_and_loads_a_model_with_tied_weights(cpu, tmp_path):
    def tied():
        model = stack(10)
        model[1][0].weight = model[0][0].weight
        return model

    plain, paged = twins(tied(), cpu)
    safetensors.torch.save_model(paged, path := tmp_path / "model.safetensors")
    safetensors.torch.load_model(other := tied(), path)
    safetensors.torch.load_model(other_paged := page(tied(), cpu), path)
    assert same_state(other, plain) and same_state(other_paged, plain)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_of_the_model_is_ordinary_and_separate(pair, clone):
    plain, paged = pair
    other = clone(paged)
    nn.init.zeros_(weight(paged))
    assert all(type(each) is nn.Parameter for each in other.parameters())
    assert torch.equal(other(x := batch()), plain(x))


def test_to_is_refused_unless_it_changes_nothing(pair):
    plain, paged = pair
    assert paged.to("cpu", torch.float32) is paged
    with pytest.raises(troupe.NotSupported, match="before troupe.torch.page"):
        paged.half()
    assert torch.equal(paged(x := batch()), plain(x))


@torch.no_grad()
def test_tied_and_overlapping_weights_stay_so(cpu):
    model = Calls(None, first=nn.Linear(WIDTH, WIDTH), second=nn.Linear(WIDTH, WIDTH))
    model.second.weight = model.first.weight
    model.column = nn.Buffer(model.first.weight.detach()[1:, 2])
    model.repeated = nn.Buffer(torch.arange(3).expand(4, 3))
    model.nothing = nn.Parameter(torch.empty(0, 3))
    expected = model.column + 1
    page(model, cpu)
    model.second.weight.add_(1)
    sleep(model)
    assert model.first.weight is model.second.weight
    assert torch.equal(model.column, expected)
    assert model.repeated.tolist() == [[0, 1, 2]] * 4 and model.nothing.shape == (0, 3)
