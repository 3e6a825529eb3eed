"""Adam, run for small matrices in the eigenbasis of their gradients.

That is SOAP: Vyas et al. 2024, "SOAP: Improving and Stabilizing Shampoo using Adam". A step costs
about a third more than Adam's, and small students reach a higher fidelity in far fewer of them.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

_BETAS = (0.9, 0.99)
_COVARIANCE_DECAY = 0.95
_MAX_ROTATED_SIDE = 256


class Optimiser:
    def __init__(self, parameters: Iterable[nn.Parameter], *, precondition: bool) -> None:
        self._parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._counts = [parameter.new_zeros(()) for parameter in self._parameters]
        self._bases = {
            index: _Basis(parameter)
            for index, parameter in enumerate(self._parameters)
            if precondition and parameter.ndim == 2 and min(parameter.shape) <= _MAX_ROTATED_SIDE
        }

    def state(self) -> dict[str, Tensor]:
        """Every tensor that a step changes. Copying into them restores the optimiser."""
        tensors = [*self._means, *self._squares, *self._counts]
        tensors += [tensor for basis in self._bases.values() for tensor in basis.state()]
        return {str(index): tensor for index, tensor in enumerate(tensors)}

    @torch.no_grad()
    def step(self, gradients: Iterable[Tensor], step: int, rate: float) -> None:
        targets: list[Tensor] = list(self._parameters)
        gradients = list(gradients)
        # Early gradients turn quickly, and later ones hardly at all.
        refresh = step % (10 if step < 100 else 40) == 0
        for index, basis in self._bases.items():
            basis.observe(gradients[index])
            if refresh:
                basis.refresh(self._means[index])
            gradients[index] = basis.rotate(gradients[index])
            targets[index] = basis.update.zero_()
        adam(
            targets,
            gradients,
            self._means,
            self._squares,
            [],
            self._counts,
            fused=True,
            amsgrad=False,
            beta1=_BETAS[0],
            beta2=_BETAS[1],
            lr=rate,
            weight_decay=0,
            eps=1e-8,
            maximize=False,
        )
        for index, basis in self._bases.items():
            self._parameters[index].add_(basis.unrotate(basis.update))

    @property
    def parameters(self) -> list[nn.Parameter]:
        return self._parameters


class _Basis:
    """The eigenvectors of one matrix's gradients, on each side that is small enough."""

    def __init__(self, matrix: Tensor) -> None:
        self.update = torch.zeros_like(matrix)
        sides = {axis: size for axis, size in enumerate(matrix.shape) if size <= _MAX_ROTATED_SIDE}
        self._covariances = {axis: matrix.new_zeros(size, size) for axis, size in sides.items()}
        self._vectors = {axis: torch.eye(size).to(matrix) for axis, size in sides.items()}

    def state(self) -> list[Tensor]:
        return [*self._covariances.values(), *self._vectors.values()]

    def observe(self, gradient: Tensor) -> None:
        pair = (gradient, gradient.T)
        for axis, covariance in self._covariances.items():
            covariance.addmm_(pair[axis], pair[1 - axis], beta=_COVARIANCE_DECAY)

    def refresh(self, mean: Tensor) -> None:
        """Find new eigenvectors, and carry Adam's running `mean` over to them."""
        unrotated = self.unrotate(mean)
        for axis, covariance in self._covariances.items():
            # In float64 and with a ridge, since dead units make these matrices singular. On the
            # CPU, which is faster at this size.
            steady = covariance.cpu().double().nan_to_num(0, 0, 0)
            steady.diagonal().add_(1e-9 * steady.trace() + 1e-30)
            self._vectors[axis].copy_(torch.linalg.eigh(steady).eigenvectors)
        mean.copy_(self.rotate(unrotated))

    def rotate(self, matrix: Tensor) -> Tensor:
        for axis, vectors in self._vectors.items():
            matrix = matrix.mm(vectors) if axis else vectors.T.mm(matrix)
        return matrix

    def unrotate(self, matrix: Tensor) -> Tensor:
        for axis, vectors in self._vectors.items():
            matrix = matrix.mm(vectors.T) if axis else vectors.mm(matrix)
        return matrix
