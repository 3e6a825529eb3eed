"""Distillation in PyTorch: a folder of inputs in, a folder of artifacts out."""
