"""The engine on a GPU against a plain PyTorch loop, with no service and no downloads."""
