"""./dev bench llm: the ops of examples/llm beside the same in PyTorch."""
