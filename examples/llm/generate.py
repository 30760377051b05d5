"""
Generates text with a Llama model, by greedy decoding with a key-value cache.

    pip install huggingface_hub safetensors tokenizers
    python examples/llm/generate.py "Why is the sky blue?" --dtype bfloat16
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import opforge as of
from huggingface_hub import snapshot_download
from jinja2.sandbox import SandboxedEnvironment
from safetensors.numpy import load_file
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

llm = of.load(Path(__file__).with_name("ops.yaml"))


class Layer(NamedTuple):
    attention_norm: of.Tensor
    query_key_value: of.Tensor
    output: of.Tensor
    mlp_norm: of.Tensor
    gate_and_up: of.Tensor
    down: of.Tensor
    keys: of.Tensor  # The cache is one block, since there is one sequence.
    values: of.Tensor


class Llama:
    def __init__(self, folder: Path, dtype: of.DType, device: str, capacity: int) -> None:
        """`capacity` is the most tokens of a prompt and its answer together."""
        config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
        rope = config.get("rope_parameters") or config.get("rope_scaling") or config
        has_biases = config.get("attention_bias") or config.get("mlp_bias")
        if (
            config["model_type"] != "llama"
            or rope.get("rope_type", "default") != "default"
            or has_biases
        ):
            raise ValueError(
                f"{folder} is not a Llama model with plain rotary angles and no biases"
            )
        stored = {k: v for file in folder.glob("*.safetensors") for k, v in load_file(file).items()}

        def weight(*names: str) -> of.Tensor:
            joined = np.concatenate([stored[f"{name}.weight"] for name in names])
            return of.asarray(joined, dtype=dtype, device=device, copy=True)

        self.device, self.capacity, self.eps = device, capacity, config["rms_norm_eps"]
        self.heads, self.key_heads = config["num_attention_heads"], config["num_key_value_heads"]
        self.width = config.get("head_dim") or config["hidden_size"] // self.heads
        self.stop_tokens = np.ravel(config["eos_token_id"]).tolist()
        cache = (1, capacity, self.key_heads, self.width)
        self.layers = [
            Layer(
                weight(f"{at}.input_layernorm"),
                weight(*(f"{at}.self_attn.{part}_proj" for part in "qkv")),
                weight(f"{at}.self_attn.o_proj"),
                weight(f"{at}.post_attention_layernorm"),
                weight(f"{at}.mlp.gate_proj", f"{at}.mlp.up_proj"),
                weight(f"{at}.mlp.down_proj"),
                *(of.zeros(cache, dtype=dtype, device=device) for _ in range(2)),
            )
            for at in (f"model.layers.{k}" for k in range(config["num_hidden_layers"]))
        ]
        self.embeddings, self.norm = weight("model.embed_tokens"), weight("model.norm")
        self.head = self.embeddings if config["tie_word_embeddings"] else weight("lm_head")
        angles = np.outer(range(capacity), rope["rope_theta"] ** -np.arange(0, 1, 2 / self.width))
        self.angles = [of.asarray(f(angles), dtype=dtype, device=device) for f in (np.cos, np.sin)]
        self.step = of.graph(lambda tokens, positions: of.argmax(self.logits(tokens, positions)))

    def logits(self, tokens: of.Tensor, positions: of.Tensor) -> of.Tensor:
        """Adds the tokens to the cache, and scores what may follow the last."""
        x = of.embedding(tokens, self.embeddings)
        residual, blocks, lengths = (
            of.zeros_like(x),
            of.zeros_like(positions)[:, None],
            positions + 1,
        )
        turned_heads = self.heads + self.key_heads
        for layer in self.layers:
            x, residual = llm.add_rms_norm(x, residual, layer.attention_norm, self.eps)
            heads = of.unflatten(of.linear(x, layer.query_key_value), 1, (-1, self.width))
            turned = llm.rope_halves(heads[:, :turned_heads], positions, *self.angles)
            query, key, value = (
                turned[:, : self.heads],
                turned[:, self.heads :],
                heads[:, turned_heads:],
            )
            llm.write_cache(layer.keys, layer.values, key, value, positions)
            x = llm.paged_attention(query, layer.keys, layer.values, blocks, lengths)
            x = of.linear(of.flatten(x, 1), layer.output)
            x, residual = llm.add_rms_norm(x, residual, layer.mlp_norm, self.eps)
            x = of.linear(llm.silu_and_mul(of.linear(x, layer.gate_and_up)), layer.down)
        x, _ = llm.add_rms_norm(x[-1], residual[-1], self.norm, self.eps)
        return of.linear(x, self.head)

    def generate(self, prompt: Sequence[int]) -> Iterator[int]:
        """Until the cache is full. The prompt runs eagerly, and later tokens replay a graph."""
        tokens = of.asarray(prompt, device=self.device)
        token = of.argmax(self.logits(tokens, of.arange(len(prompt), device=self.device)))
        for position in range(len(prompt), self.capacity):
            yield int(token)
            token = self.step(token[None], of.asarray([position], device=self.device))


def fetch(model: str) -> Path:
    """The folder itself, or that of a download from the hub."""
    wanted = ["*.json", "*.jinja", "model*.safetensors"]
    return Path(model if Path(model).is_dir() else snapshot_download(model, allow_patterns=wanted))


def chat_text(folder: Path, question: str) -> str:
    settings = json.loads((folder / "tokenizer_config.json").read_text(encoding="utf-8"))
    own_file = folder / "chat_template.jinja"
    template = (
        own_file.read_text(encoding="utf-8") if own_file.exists() else settings.get("chat_template")
    )
    if template is None:
        return question
    environment = SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    messages = [{"role": "user", "content": question}]
    return environment.from_string(template).render(
        settings, messages=messages, add_generation_prompt=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("question")
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="or a folder"
    )
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("--tokens", type=int, default=100, help="the most that it generates")
    flags = parser.parse_args()
    folder = fetch(flags.model)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    prompt = tokenizer.encode(chat_text(folder, flags.question), add_special_tokens=False).ids
    model = Llama(folder, getattr(of, flags.dtype), flags.device, len(prompt) + flags.tokens)
    stream, times = DecodeStream(skip_special_tokens=True), []
    for token in model.generate(prompt):
        times.append(time.perf_counter())
        if token in model.stop_tokens:
            break
        print(stream.step(tokenizer, token) or "", end="", flush=True)
    print()
    if len(times) > 2:  # The first two take the prompt and the tracing.
        print(f"{(len(times) - 2) / (times[-1] - times[1]):.1f} tokens a second", file=sys.stderr)


if __name__ == "__main__":
    main()
