"""The examples with real weights, beside transformers and timm. It downloads the models."""

import argparse
import functools
import itertools
import statistics
import time
from collections.abc import Callable

import opforge as of
import timm
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from examples.llm import generate
from examples.resnet import classify

from .figures import Figures, add_publish_flag
from .peers.sides import Side
from .peers.timing import settle_malloc, time_in_turn

TOKENS = 64
LAPS = 3


def _tokens_a_second(run: Callable[[], list[int]]) -> float:
    start = time.perf_counter()
    return len(run()) / (time.perf_counter() - start)


def language_model(dtype: str) -> tuple[float, float]:
    """Each side's time includes the prompt."""
    folder = generate.fetch("HuggingFaceTB/SmolLM2-135M-Instruct")
    text = generate.chat_text(folder, "Tell me a long story about a lighthouse.")
    prompt = AutoTokenizer.from_pretrained(folder).encode(text)
    own = generate.Llama(folder, getattr(of, dtype), "cpu", len(prompt) + TOKENS)
    peer = AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype))
    greedy = functools.partial(peer.generate, do_sample=False, max_new_tokens=TOKENS)

    def ours() -> list[int]:
        return list(itertools.islice(own.generate(prompt), TOKENS))

    def theirs() -> list[int]:
        tokens: list[int] = greedy(torch.tensor([prompt]))[0, len(prompt) :].tolist()
        return tokens

    if ours() != theirs() and dtype == "float32":
        raise SystemExit("SmolLM2: opforge and transformers give different tokens")
    laps = [(_tokens_a_second(ours), _tokens_a_second(theirs)) for _ in range(LAPS)]
    speed, other = map(statistics.median, zip(*laps, strict=True))
    return speed, other


def classifier(batch: int) -> tuple[float, float]:
    """PyTorch runs in both layouts, and the faster counts."""
    name = "timm/resnet18.a1_in1k"
    images = torch.randn(batch, 3, 224, 224).contiguous(memory_format=torch.channels_last)
    own = classify.ResNet(classify.fetch(name), "cpu")
    sides = [Side("opforge", "f(x)", {"f": own.logits, "x": of.from_dlpack(images)})]
    for layout in (torch.contiguous_format, torch.channels_last):
        peer = timm.create_model(f"hf-hub:{name}", pretrained=True).eval().to(memory_format=layout)
        sides.append(
            Side(str(layout), "f(x)", {"f": peer, "x": images.contiguous(memory_format=layout)})
        )
        torch.testing.assert_close(
            torch.from_dlpack(sides[0].run()), sides[-1].run(), atol=1e-4, rtol=0
        )
    seconds = time_in_turn(sides, "cpu")
    return batch / seconds.pop("opforge"), batch / min(seconds.values())


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench models", description=__doc__)
    add_publish_flag(parser)
    flags = parser.parse_args()
    settle_malloc()
    figures = Figures("models", "tokens or pictures a second", "opforge", "PyTorch", "ratio")

    def add(name: str, speed: float, other: float) -> None:
        figures.add(name, f"{speed:.1f}", f"{other:.1f}", f"{speed / other:.2f}")

    with torch.inference_mode():
        for dtype in ("float32", "bfloat16"):
            add(f"SmolLM2-135M, {dtype}", *language_model(dtype))
        for size in (1, 8):
            add(f"ResNet-18, batches of {size}", *classifier(size))
    figures.save(publish=flags.publish)


if __name__ == "__main__":
    main()
