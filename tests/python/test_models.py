"""The examples that run real weights, on tiny random models that transformers and timm save."""

import json
import sys

import numpy as np
import opforge as of
import pytest
import timm
import tokenizers
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file

from examples.llm import generate
from examples.resnet import classify

PROMPT = [3, 14, 15, 9, 2, 6]


def as_torch(x):
    return torch.from_dlpack(of.asarray(x, device="cpu")).float()


def save_llama(folder, **changes):
    torch.manual_seed(0)
    sizes = {"hidden_size": 24, "intermediate_size": 40, "vocab_size": 50, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(
        **sizes, **heads, initializer_range=0.3, eos_token_id=None, **changes
    )
    model = transformers.LlamaForCausalLM(config).eval()
    model.save_pretrained(folder)
    return model


def greedy(model, prompt, count):
    tokens = model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=count)
    return tokens[0, len(prompt) :].tolist()


@pytest.mark.parametrize("is_tied", [False, True])
def test_the_language_model_gives_the_greedy_tokens(tmp_path, device, is_tied):
    wanted = greedy(save_llama(tmp_path, tie_word_embeddings=is_tied), PROMPT, 8)
    model = generate.Llama(tmp_path, of.float32, device, len(PROMPT) + 8)
    assert list(model.generate(PROMPT)) == wanted
    assert (
        list(model.generate(PROMPT)) == wanted
    )  # What the cache holds from before does not count.


def test_the_language_model_in_bfloat16(tmp_path):
    peer = save_llama(tmp_path).bfloat16()
    peer.save_pretrained(tmp_path)
    wanted = peer.float()(torch.tensor([PROMPT])).logits[0, -1]
    model = generate.Llama(tmp_path, of.bfloat16, "cpu", len(PROMPT))
    got = model.logits(of.asarray(PROMPT), of.arange(len(PROMPT)))
    assert got.dtype is of.bfloat16
    assert (as_torch(got) - wanted).abs().max() < 0.05 * wanted.abs().max()


def test_another_kind_of_language_model_is_refused(tmp_path):
    save_llama(tmp_path, attention_bias=True)
    with pytest.raises(ValueError, match="not a Llama model"):
        generate.Llama(tmp_path, of.float32, "cpu", 8)


def test_a_question_gets_its_answer(tmp_path, monkeypatch, capsys):
    wanted = greedy(save_llama(tmp_path), [1, 7, 8, 2], 4)
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({f"w{k}": k for k in range(50)}, "w0")
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    settings = {"chat_template": "w1 {{ messages[0].content }} w2"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    monkeypatch.setattr(
        sys, "argv", ["generate", "w7 w8", "--model", str(tmp_path), "--tokens", "4"]
    )
    generate.main()
    assert capsys.readouterr().out.split() == [f"w{k}" for k in wanted]


def save_resnet(folder, block):
    torch.manual_seed(0)
    model = timm.models.ResNet(block, (2, 1, 1, 1), channels=(4, 4, 6, 8), num_classes=7)
    model(torch.randn(4, 3, 16, 16) + 1)  # It moves the running statistics.
    for name, parameter in model.named_parameters():
        parameter.data += 0.5 * torch.randn_like(parameter) * ("bn" in name)
    save_file(model.state_dict(), folder / "model.safetensors")
    settings = {"input_size": [3, 12, 12], "crop_pct": 0.75, "mean": [0.5] * 3, "std": [0.25] * 3}
    config = {"architecture": "resnet8", "pretrained_cfg": settings}
    (folder / "config.json").write_text(json.dumps(config))
    return model.eval()


@pytest.mark.parametrize("block", [timm.models.resnet.BasicBlock, timm.models.resnet.Bottleneck])
def test_the_classifier_gives_the_logits(tmp_path, device, block):
    peer, images = save_resnet(tmp_path, block), torch.randn(2, 3, 9, 10)
    got = classify.ResNet(tmp_path, device).logits(of.asarray(images.numpy(), device=device))
    torch.testing.assert_close(as_torch(got), peer(images))


def test_a_picture_gets_its_class(tmp_path, monkeypatch, capsys):
    peer = save_resnet(tmp_path, timm.models.resnet.BasicBlock)
    pixels = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "picture.png")
    middle = torch.tensor(pixels[None, 2:14, 2:14]).movedim(-1, 1)
    chance, number = peer((middle / 255 - 0.5) / 0.25)[0].softmax(0).max(0)
    monkeypatch.setattr(
        sys, "argv", ["classify", str(tmp_path / "picture.png"), "--model", str(tmp_path)]
    )
    classify.main()
    assert capsys.readouterr().out.splitlines()[0] == f"class {number}: {chance:.1%}"
