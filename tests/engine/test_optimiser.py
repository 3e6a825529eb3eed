import pytest
import torch
from torch import nn

from potstill_engine.optimiser import Optimiser


def least_squares(inputs=12, outputs=4):
    """A layer and its loss, on inputs that are strongly correlated: Adam's weak spot."""
    torch.manual_seed(0)
    rotation = torch.linalg.qr(torch.randn(inputs, inputs)).Q
    rows = torch.randn(64, inputs) * torch.logspace(0, -2, inputs) @ rotation
    targets = rows @ torch.randn(inputs, outputs)
    layer = nn.Linear(inputs, outputs)
    return layer, lambda: (layer(rows) - targets).square().mean()


def train(optimiser, loss, steps, rate=lambda step: 0.05):
    for step in steps:
        optimiser.step(torch.autograd.grad(loss(), optimiser.parameters), step, rate(step))


@pytest.mark.parametrize(
    ("sizes", "precondition"), [((12, 4), False), ((260, 260), True)], ids=["asked", "too large"]
)
def test_without_rotation_it_is_adam(sizes, precondition):
    ours, loss = least_squares(*sizes)
    train(Optimiser(ours.parameters(), precondition=precondition), loss, range(10))

    theirs, loss = least_squares(*sizes)
    adam = torch.optim.Adam(theirs.parameters(), lr=0.05, betas=(0.9, 0.99))
    for _ in range(10):
        adam.zero_grad()
        loss().backward()
        adam.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-3, rtol=0)


def test_the_first_rotated_step_is_the_gradients_orthogonal_factor():
    # In its own eigenbasis a gradient is diagonal, and Adam's first step is its sign: U·Vᵀ.
    torch.manual_seed(0)
    weight, gradient = nn.Parameter(torch.zeros(4, 4).double()), torch.randn(4, 4).double()
    Optimiser([weight], precondition=True).step([gradient], 0, 0.1)
    left, _, right = torch.linalg.svd(gradient)
    torch.testing.assert_close(weight.data, -0.1 * left @ right, atol=1e-5, rtol=0)


def test_rotation_solves_an_ill_conditioned_problem_sooner():
    losses = {}
    for precondition in (False, True):
        layer, loss = least_squares()
        optimiser = Optimiser(layer.parameters(), precondition=precondition)
        train(optimiser, loss, range(150), lambda step: 0.1 * (1 - step / 150))
        losses[precondition] = loss().item()
    assert losses[True] < losses[False] / 10


def test_its_state_is_all_that_another_needs_to_carry_on():
    layer, loss = least_squares()
    first = Optimiser(layer.parameters(), precondition=True)
    train(first, loss, range(15))
    twin, twins_loss = least_squares()
    twin.load_state_dict(layer.state_dict())
    second = Optimiser(twin.parameters(), precondition=True)
    for name, tensor in second.state().items():
        tensor.copy_(first.state()[name])

    train(first, loss, range(15, 25))
    train(second, twins_loss, range(15, 25))
    assert torch.equal(layer.weight, twin.weight)


def test_a_matrix_without_a_gradient_stays_where_it_is():
    weight = nn.Parameter(torch.ones(3, 5))
    train(Optimiser([weight], precondition=True), lambda: (weight * 0).sum(), range(12))
    assert torch.equal(weight, torch.ones(3, 5))


def test_frozen_parameters_are_left_alone():
    layer, loss = least_squares()
    weight, bias = layer.weight.requires_grad_(False).clone(), layer.bias.clone()
    train(Optimiser(layer.parameters(), precondition=True), loss, range(3))
    assert torch.equal(layer.weight, weight)
    assert not torch.equal(layer.bias, bias)
