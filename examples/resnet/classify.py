"""
Classifies a picture with one of timm's plain ResNets, and prints the likeliest ImageNet classes.

    pip install huggingface_hub safetensors pillow
    python examples/resnet/classify.py picture.jpg
"""

import argparse
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import opforge as of
from huggingface_hub import snapshot_download
from PIL import Image, ImageOps
from safetensors.numpy import load_file


class ResNet:
    """Its layers follow from the names of its weights."""

    def __init__(self, folder: Path, device: str) -> None:
        self.config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
        if not re.fullmatch(r"resnet\d+", self.config["architecture"]):
            raise ValueError(f"{folder} holds {self.config['architecture']}, not a plain ResNet")
        stored = load_file(folder / "model.safetensors")
        self.weights = {name: of.asarray(x, device=device) for name, x in stored.items()}
        places = re.findall(r"layer(\d+)\.(\d+)\.conv1", " ".join(stored))
        self.blocks = sorted((int(stage), int(number)) for stage, number in places)
        self.logits = of.graph(self._forward)

    def _convolve(self, x: of.Tensor, filters: str, norm: str, stride: int = 1) -> of.Tensor:
        weight = self.weights[f"{filters}.weight"]
        x = of.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return of.batch_norm(x, *(self.weights[f"{norm}.{part}"] for part in parts))

    def _block(self, x: of.Tensor, at: str, stride: int) -> of.Tensor:
        count = 3 if f"{at}.conv3.weight" in self.weights else 2
        y = x
        for k in range(1, count + 1):
            y = self._convolve(y, f"{at}.conv{k}", f"{at}.bn{k}", stride if k == count - 1 else 1)
            y = of.relu(y) if k < count else y
        if f"{at}.downsample.0.weight" in self.weights:
            x = self._convolve(x, f"{at}.downsample.0", f"{at}.downsample.1", stride)
        return of.relu(x + y)

    def _forward(self, images: of.Tensor) -> of.Tensor:
        x = of.relu(self._convolve(images, "conv1", "bn1", stride=2))
        x = of.max_pool2d(x, 3, stride=2, padding=1)
        for stage, number in self.blocks:
            x = self._block(
                x, f"layer{stage}.{number}", stride=2 if stage > 1 and number == 0 else 1
            )
        x = of.flatten(of.adaptive_avg_pool2d(x, 1), 1)
        return of.linear(x, self.weights["fc.weight"], self.weights["fc.bias"])


def fetch(model: str) -> Path:
    """The folder itself, or that of a download from the hub."""
    wanted = ["config.json", "model.safetensors"]
    return Path(model if Path(model).is_dir() else snapshot_download(model, allow_patterns=wanted))


def prepared(file: Path, settings: dict[str, Any], device: str) -> of.Tensor:
    """The picture's middle as a batch of one. Its channels lie last, as in the file."""
    picture = ImageOps.exif_transpose(Image.open(file)).convert("RGB")
    side = settings["input_size"][-1]
    larger = int(side / settings["crop_pct"])
    square = ImageOps.fit(picture, (larger, larger), Image.Resampling.BICUBIC)
    margin = (larger - side) // 2
    pixels = np.asarray(square)[margin : margin + side, margin : margin + side] / 255
    normal = (pixels - settings["mean"]) / settings["std"]
    return of.moveaxis(of.asarray(normal[None], dtype=of.float32, device=device), -1, 1)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("picture", type=Path)
    parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="or a folder")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    flags = parser.parse_args()
    model = ResNet(fetch(flags.model), flags.device)
    logits = model.logits(prepared(flags.picture, model.config["pretrained_cfg"], flags.device))[0]
    chances, classes = of.topk(of.softmax(logits), min(5, logits.size))
    for chance, number in zip(chances.tolist(), classes.tolist(), strict=True):
        print(f"class {number}: {chance:.1%}")


if __name__ == "__main__":
    main()
