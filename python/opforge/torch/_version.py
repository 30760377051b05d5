"""Refuses a PyTorch that the adapter cannot work with, before anything of it is used."""

OLDEST = "2.16"  # pyproject.toml's extra `torch` says the same.
_ADVICE = f"opforge.torch needs PyTorch {OLDEST} or later: pip install 'opforge[torch]'"

try:
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(_ADVICE, name="torch") from error

# As numbers, so that a nightly build of that release passes too.
if tuple(map(int, torch.__version__.split(".")[:2])) < tuple(map(int, OLDEST.split("."))):
    raise ImportError(f"{_ADVICE}. This is PyTorch {torch.__version__}.")
