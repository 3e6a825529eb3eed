"""A teacher's copy in bf16."""

import copy
from itertools import pairwise

from torch import nn


def converted(module: nn.Module) -> nn.Module:
    # Sharing the weights until they are rounded spares a second copy in fp32.
    shared = {id(each): nn.Parameter(each, requires_grad=False) for each in module.parameters()}
    twin = copy.deepcopy(module, shared)
    for parent in list(twin.modules()):
        _fold_batch_norms(parent)
    twin.bfloat16()
    for name, buffer in module.named_buffers():
        if name.endswith("inv_freq"):  # A rotary angle is this times a position, errors included.
            twin.get_buffer(name).data = buffer
    return twin


def _fold_batch_norms(parent: nn.Module) -> None:
    """Into the convolution declared just before each. The check against fp32 catches a bad pair."""
    for (name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
        # Not subclasses, which may also standardise weights or apply an activation.
        if type(conv) is not nn.Conv2d or type(norm) is not nn.BatchNorm2d:
            continue
        if conv.out_channels == norm.num_features and norm.track_running_stats:
            parent.set_submodule(name, nn.utils.fuse_conv_bn_eval(conv, norm))
            parent.set_submodule(norm_name, nn.Identity())
