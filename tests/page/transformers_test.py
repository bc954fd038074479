"""transformers' architectures with random weights, and the example that serves them."""

import asyncio
import io

import accelerate
import chat
import pytest
import tokenizers
import torch
import transformers
import troupe
from aiohttp.test_utils import TestClient, TestServer
from models import stats
from troupe.torch import page

WORDS = ["<unk>", *(f"w{number}" for number in range(1, 512))]
COMMON = {"vocab_size": len(WORDS), "bos_token_id": 1, "eos_token_id": 1, "pad_token_id": 0}
CAUSAL, SEQ2SEQ = transformers.AutoModelForCausalLM, transformers.AutoModelForSeq2SeqLM
SHAPES = {
    "llama": (CAUSAL, {"intermediate_size": 256, "tie_word_embeddings": True}),
    "gpt2": (CAUSAL, {"n_positions": 64}),
    "t5": (
        SEQ2SEQ,
        {"d_ff": 256, "d_kv": 32, "num_decoder_layers": 4, "decoder_start_token_id": 0},
    ),
}
PROMPT = torch.arange(2, 14).view(2, 6)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    words = tokenizers.models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>")
    splitter = tokenizers.Tokenizer(words)
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    for name, (kind, shape) in SHAPES.items():
        config = transformers.AutoConfig.for_model(
            name, hidden_size=128, num_hidden_layers=4, num_attention_heads=4, **COMMON, **shape
        )
        kind.from_config(config).save_pretrained(folder / name)
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=splitter)
        if name == "llama":
            tokenizer.chat_template = "{% for each in messages %}w7 {{ each.content }}{% endfor %}"
        tokenizer.save_pretrained(folder / name)
    return folder


def logits(model):
    options = {"min_new_tokens": 3, "max_new_tokens": 3, "return_dict_in_generate": True}
    prompt = PROMPT.to(model.device)
    return torch.cat(model.generate(prompt, output_logits=True, **options).logits)


def test_three_architectures_generate_the_same_bits_under_half_their_size(cpu, folder):
    cpu.set_limit("2MiB")
    plain = [kind.from_pretrained(folder / name) for name, (kind, _) in SHAPES.items()]
    paged = [page(kind.from_pretrained(folder / name), cpu) for name, (kind, _) in SHAPES.items()]
    for ours, theirs in [*zip(paged, plain, strict=True)] * 2:
        assert torch.equal(logits(ours), logits(theirs))
        assert stats(ours).bytes > cpu.stats().limit_bytes
        assert ours.lm_head.weight is ours.get_input_embeddings().weight


@pytest.mark.parametrize("name", SHAPES)
def test_an_empty_model_is_paged_from_its_folder_and_saved_again(cpu, folder, name, tmp_path):
    cpu.set_limit("2MiB")
    kind = SHAPES[name][0]
    with accelerate.init_empty_weights():
        model = kind.from_config(transformers.AutoConfig.from_pretrained(folder / name)).eval()
    before = [*map(id, model.parameters())]
    with pytest.raises(troupe.OverBudget):
        page(model, cpu, checkpoint=folder / name, budget=cpu.make_budget("little", "64KiB"))
    assert [*map(id, model.parameters())] == before

    page(model, cpu, checkpoint=folder / name)
    assert model.lm_head.weight is model.get_input_embeddings().weight
    model.save_pretrained(tmp_path)
    file = "model.safetensors"
    assert (tmp_path / file).read_bytes() == (folder / name / file).read_bytes()
    torch.save(model, pickled := io.BytesIO())
    loaded = torch.load(io.BytesIO(pickled.getvalue()), weights_only=False)
    assert torch.equal(logits(loaded), logits(model)) and b"troupe" not in pickled.getvalue()


def test_a_model_may_be_saved_over_the_file_that_it_is_paged_from(cpu, folder, tmp_path):
    cpu.set_limit("2MiB")
    CAUSAL.from_pretrained(folder / "gpt2").save_pretrained(tmp_path)
    expected = logits(model := page(CAUSAL.from_pretrained(tmp_path), cpu))
    model.save_pretrained(tmp_path)
    assert torch.equal(logits(model), expected)


@pytest.mark.parametrize("name", SHAPES)
def test_each_runs_on_a_gpu_under_its_size(gpu, folder, name):
    model = SHAPES[name][0].from_pretrained(folder / name)
    values = model.lm_head.weight.clone()
    page(model, gpu, budget=gpu.make_budget("weights", "2MiB"))
    with torch.no_grad():
        extra = {"decoder_input_ids": PROMPT.cuda()} if name == "t5" else {}
        assert model(PROMPT.cuda(), **extra).logits.shape == (*PROMPT.shape, len(WORDS))
    assert torch.equal(model.lm_head.weight.cpu(), values) and stats(model).evictions > 0


def test_the_example_serves_every_model_at_once(cpu, folder):
    cpu.set_limit("2MiB")
    chats = {name: chat.Chat(str(folder / name), cpu) for name in SHAPES}
    messages = [{"role": "user", "content": 'w5 "w6"\n'}]
    good = [{"model": name, "messages": messages, "max_tokens": 4} for name in SHAPES]
    bad = [
        ([], 400, '"model"'),
        (good[0] | {"model": "other"}, 404, "llama, gpt2, t5"),
        (good[0] | {"messages": ["w5"]}, 400, '"role"'),
        (good[0] | {"max_tokens": 0}, 400, '"max_tokens"'),
        (good[1] | {"max_tokens": 63}, 400, "tokens, not 1 to 1"),
    ]

    async def talk():
        async with TestClient(TestServer(chat.make_app(chats))) as client:
            for body, status, words in bad:
                answer = await client.post("/chat", json=body)
                assert (answer.status, words in await answer.text()) == (status, True), body
            answers = await asyncio.gather(*(client.post("/chat", json=each) for each in good))
            return [await each.json() for each in (*answers, await client.get("/models"))]

    *replies, models = asyncio.run(talk())
    assert 0 < sum(each["resident"] for each in models.values()) <= cpu.stats().limit_bytes
    for reply, (name, (kind, _)) in zip(replies, SHAPES.items(), strict=True):
        chats[name].model = kind.from_pretrained(folder / name)
        assert reply == {"role": "assistant", "content": chats[name].reply(messages, 4)}
    assert any(each["content"] for each in replies)
