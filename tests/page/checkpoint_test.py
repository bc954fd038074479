"""Weights that come from files."""

import json
import os

import pytest
import torch
import troupe
from models import MIB, WIDTH, Calls, batch, same_state, stack, stats
from safetensors.torch import load_file, save_file
from torch import nn
from troupe.torch import page, sleep, wake


def empty_stack(layers=16):
    with torch.device("meta"):
        return stack(layers)


@pytest.fixture
def saved(tmp_path):
    save_file((plain := stack()).state_dict(), path := tmp_path / "model.safetensors")
    return plain, path


@torch.no_grad()
def test_weights_are_read_at_first_use_and_never_saved(cpu, saved):
    plain, path = saved
    paged = page(empty_stack(), cpu, checkpoint=path.parent)
    assert stats(paged).loaded_bytes == 0
    assert torch.equal(paged(x := batch()), plain(x))
    sleep(paged)
    assert stats(paged).loaded_bytes >= 16 * MIB and stats(paged).saved_bytes == 0


def test_an_index_names_the_shards(cpu, tmp_path):
    state = (plain := stack(4)).state_dict()
    shard_of = {name: f"part-{index % 3}.safetensors" for index, name in enumerate(state)}
    for shard in set(shard_of.values()):
        save_file(
            {name: state[name] for name in state if shard_of[name] == shard}, tmp_path / shard
        )
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    assert same_state(page(empty_stack(4), cpu, checkpoint=tmp_path), plain)


def test_the_models_type_and_layout_win(cpu, tmp_path):
    plain = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Linear(4, 4))
    save_file(plain.state_dict(), path := tmp_path / "conv.safetensors")
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Linear(4, 4).bfloat16())
    page(model.to(memory_format=torch.channels_last), cpu, checkpoint=str(path))
    plain[1].bfloat16()
    assert same_state(model, plain) and model[1].weight.dtype == torch.bfloat16
    assert model[0].weight.is_contiguous(memory_format=torch.channels_last)


def test_names_may_gain_or_lose_a_prefix(cpu, saved, tmp_path):
    plain, path = saved
    assert same_state(page(Calls(None, base=empty_stack()), cpu, checkpoint=path).base, plain)
    save_file(Calls(None, base=plain).state_dict(), path := tmp_path / "head.safetensors")
    assert same_state(page(empty_stack(), cpu, checkpoint=path), plain)
    save_file(
        Calls(None, a=stack(1), b=stack(1)).state_dict(), path := tmp_path / "two.safetensors"
    )
    with pytest.raises(ValueError, match='prefix "a." as with "b."'):
        page(empty_stack(1), cpu, checkpoint=path)


def test_a_tied_weight_is_found_by_either_name(cpu, tmp_path):
    values = torch.randn(4, 4)
    save_file({"1.weight": values}, path := tmp_path / "tied.safetensors")
    model = nn.Sequential(nn.Embedding(4, 4), nn.Linear(4, 4, bias=False))
    with pytest.raises(ValueError, match='no parameter "0.weight".*tie them'):
        page(model, cpu, checkpoint=path)
    model[1].weight = model[0].weight
    assert torch.equal(page(model, cpu, checkpoint=path)[0].weight, values)


def test_tied_weights_that_differ_in_the_file_are_refused(cpu, saved):
    plain, path = saved
    model = empty_stack()
    model[1][0].weight = model[0][0].weight
    plain[1][0].weight.data.copy_(plain[0][0].weight)[-1, -1] += 1
    save_file(plain.state_dict(), path)
    with pytest.raises(ValueError, match='"0.0.weight" and "1.0.weight" are tied in the model'):
        page(model, cpu, checkpoint=path)
    plain[1][0].weight.data.copy_(plain[0][0].weight)
    save_file(plain.state_dict(), path)
    assert same_state(page(model, cpu, checkpoint=path), plain)


def test_a_tensor_that_only_one_side_has_is_refused_if_strict(cpu, saved):
    plain, path = saved
    with pytest.raises(ValueError, match='has "15.0.bias" and 3 more, which the model does not'):
        page(empty_stack(15), cpu, checkpoint=path)
    assert same_state(page(empty_stack(15), cpu, checkpoint=path, strict=False), plain[:15])

    model = empty_stack()
    model.mean = plain.mean = nn.Buffer(torch.ones(3))
    with pytest.raises(ValueError, match='no buffer "mean".*strict=False'):
        page(model, cpu, checkpoint=path)
    assert same_state(page(model, cpu, checkpoint=path, strict=False), plain)
    with pytest.raises(ValueError, match='no parameter "16.0.weight"'):
        page(empty_stack(17), cpu, checkpoint=path, strict=False)


@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e4m3fn])
def test_quantised_values_are_not_converted(cpu, tmp_path, dtype):
    save_file({"weight": torch.ones(2, 2).to(dtype)}, path := tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match=f"float32 in the model, and {dtype} in"):
        page(nn.Linear(2, 2, bias=False), cpu, checkpoint=path)


@torch.no_grad()
def test_a_change_never_reaches_the_file(cpu, saved):
    _, path = saved
    before = path.read_bytes()
    paged = page(empty_stack(), cpu, checkpoint=path)
    paged[3][0].weight.fill_(2)
    sleep(paged)
    assert (paged[3][0].weight == 2).all() and path.read_bytes() == before


@pytest.mark.parametrize("is_changed", [False, True])
@torch.no_grad()
def test_mapped_weights_come_from_their_file_unless_they_were_changed(cpu, saved, is_changed):
    plain, path = saved
    model = empty_stack()
    model.load_state_dict(load_file(path), assign=True)
    for each in (plain, model) if is_changed else ():
        each[7][0].weight[5, 5] = 9
    sleep(page(model, cpu))
    assert same_state(model, plain)
    assert (stats(model).saved_bytes != 0) == is_changed


def test_a_weight_keeps_the_alignment_that_its_rounding_depends_on(cpu, saved):
    plain, path = saved
    model = empty_stack()
    model.load_state_dict(load_file(path), assign=True)
    model[0][0].bias = nn.Parameter(torch.zeros(WIDTH + 3)[3:])
    remainders = [each.data_ptr() % 64 for each in model.parameters()]
    cpu.set_limit("32MiB")
    wake(page(model, cpu))
    assert [each.data_ptr() % 64 for each in model.parameters()] == remainders
    assert same_state(model[1:], plain[1:]) and all(remainders[:2])


@pytest.mark.parametrize("change", [lambda path: os.truncate(path, MIB), os.utime])
@torch.no_grad()
def test_a_file_that_changes_fails_the_forward_and_logs_nothing(saved, change, capfd):
    _, path = saved
    with troupe.Runtime(shared=False, limit="8MiB") as runtime:
        paged = page(empty_stack(), cpu := runtime.device("cpu"), checkpoint=path)
        change(path)
        for _ in range(3):
            with pytest.raises(troupe.ContentsLost, match="model.safetensors"):
                paged(batch())
        del paged
        cpu.sync().get()
    assert capfd.readouterr().err == ""


def test_a_model_that_does_not_match_is_refused(cpu, saved):
    _, path = saved
    model = empty_stack()
    model[2][0] = nn.Linear(WIDTH, 3)
    with pytest.raises(ValueError, match=r'"2.0.weight" has the shape \[3, 512\] in the model'):
        page(model, cpu, checkpoint=path)
    model = empty_stack()
    model.angles = nn.Buffer(torch.empty(3, device="meta"), persistent=False)
    with pytest.raises(ValueError, match='the buffer "angles" is on the meta device'):
        page(model, cpu, checkpoint=path)


def file_of(header, data=bytes(16)):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(**changes):
    return {"weight": {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]} | changes}


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.safetensors", b"", "length of a header"),
        ("a.bin", b"PK\x03\x04" + bytes(range(60)), "length of a header"),
        ("a.safetensors", (2).to_bytes(8, "little") + b"{x", "as a safetensors file"),
        ("a.safetensors", file_of([]), "not an object"),
        ("a.safetensors", file_of(entry(), bytes(8)), 'ends before "weight" does'),
        ("a.safetensors", file_of(entry(dtype="F4")), "the type F4"),
        ("a.safetensors", file_of(entry(shape=[2, 3])), "has 16 bytes"),
        ("a.safetensors", file_of(entry(data_offsets=[-8, 8])), "lacks a valid"),
        ("a.json", b"{}", "not an index"),
    ],
)
def test_a_bad_file_is_refused_by_name(cpu, tmp_path, name, content, words):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=words) as refusal:
        page(nn.Linear(2, 2, bias=False), cpu, checkpoint=path)
    assert name in str(refusal.value)


def test_a_missing_checkpoint_is_refused(cpu, tmp_path):
    for path in tmp_path, tmp_path / "absent.safetensors":
        with pytest.raises(FileNotFoundError, match=path.name):
            page(stack(1), cpu, checkpoint=path)
