"""Chats with several Hugging Face models, which together need more memory than they may use.

python examples/python/chat.py --limit 400MiB
curl localhost:8000/chat -d '{"model": "gpt2", "messages": [{"role": "user", "content": "Hi"}]}'
curl localhost:8000/models
"""

import argparse
import asyncio
import threading
from typing import Any

import transformers
import troupe
import troupe.torch
from aiohttp import web

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small", "openai-community/gpt2"]
MOST_TOKENS = 256


class Chat:
    def __init__(self, name: str, device: troupe.Device) -> None:
        config = transformers.AutoConfig.from_pretrained(name)
        kind: Any = transformers.AutoModelForCausalLM
        if config.is_encoder_decoder:
            kind = transformers.AutoModelForSeq2SeqLM
        self.model = troupe.torch.page(kind.from_pretrained(name), device, name=name[-64:])
        self.context = getattr(config, "max_position_embeddings", 512)
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
        self.tokenizing = threading.Lock()

    def reply(self, messages: list[dict[str, str]], max_tokens: int) -> str:
        with self.tokenizing:
            if self.tokenizer.chat_template:
                prompt = self.tokenizer.apply_chat_template(
                    messages, add_generation_prompt=True, return_tensors="pt"
                )
            else:
                text = "\n".join(each["content"] for each in messages)
                prompt = self.tokenizer(text, return_tensors="pt")
        length = prompt["input_ids"].shape[1]
        if not 0 < length <= (most := self.context - max_tokens):
            raise web.HTTPBadRequest(text=f"The messages have {length} tokens, not 1 to {most}.\n")
        tokens = self.model.generate(**prompt.to(self.model.device), max_new_tokens=max_tokens)[0]
        new = tokens if self.model.config.is_encoder_decoder else tokens[length:]
        with self.tokenizing:
            return str(self.tokenizer.decode(new, skip_special_tokens=True))


def is_message(each: Any) -> bool:
    return isinstance(each, dict) and all(type(each.get(key)) is str for key in ("role", "content"))


def make_app(chats: dict[str, Chat], at_once: int = 2) -> web.Application:
    turns = asyncio.Semaphore(at_once)

    async def chat(request: web.Request) -> web.Response:
        try:
            body = await request.json()
            name, messages, count = body["model"], body["messages"], body.get("max_tokens", 64)
        except (ValueError, KeyError, TypeError):
            raise web.HTTPBadRequest(text='Send JSON with "model" and "messages".\n') from None
        if not isinstance(name, str) or name not in chats:
            raise web.HTTPNotFound(text=f"The models are {', '.join(chats)}.\n")
        if not (isinstance(messages, list) and messages and all(map(is_message, messages))):
            raise web.HTTPBadRequest(text='Give messages, each with a "role" and a "content".\n')
        if type(count) is not int or not 0 < count <= MOST_TOKENS:
            raise web.HTTPBadRequest(text=f'"max_tokens" is from 1 to {MOST_TOKENS}.\n')
        async with turns:
            content = await asyncio.to_thread(chats[name].reply, messages, count)
        return web.json_response({"role": "assistant", "content": content})

    async def models(request: web.Request) -> web.Response:
        stats = {name: troupe.torch.region_of(each.model).stats() for name, each in chats.items()}
        return web.json_response(
            {name: {"bytes": it.bytes, "resident": it.resident_bytes} for name, it in stats.items()}
        )

    app = web.Application()
    app.add_routes([web.post("/chat", chat), web.get("/models", models)])
    return app


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=MODELS, help="names on the hub, or folders")
    parser.add_argument("--device", default="cpu", help="cpu, or a GPU such as cuda:0")
    parser.add_argument("--limit", default="400MiB", help="for all the models together")
    parser.add_argument("--port", type=int, default=8000)
    options = parser.parse_args()

    if options.device != "cpu":
        troupe.torch.install()  # Activations and caches then count towards the limit too.
    with troupe.Runtime(limit=options.limit) as runtime:
        device = runtime.device(options.device)
        chats = {name.rstrip("/").split("/")[-1]: Chat(name, device) for name in options.models}
        web.run_app(make_app(chats), host="127.0.0.1", port=options.port)


if __name__ == "__main__":
    main()
