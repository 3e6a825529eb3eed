"""A token's soft label: the teacher's highest logits, and the mass of all the others together."""

from collections.abc import Sequence

import torch
from torch import Tensor

BYTES_A_TOKEN = 400
_LOWEST = -6e4  # Within float16, and a probability of 0 at any temperature.


class TopK:
    """Packs one as bytes. The remaining mass depends on T, so it is kept for each T in use."""

    def __init__(self, vocabulary: int, temperatures: Sequence[float]) -> None:
        self.temperatures = sorted(set(temperatures))
        self._id_type = torch.uint16 if vocabulary <= 1 << 16 else torch.int32
        each, rests = 2 + self._id_type.itemsize, 4 * len(self.temperatures)
        self.k = min(vocabulary, (BYTES_A_TOKEN - rests) // each)
        self._widths = [rests, self._id_type.itemsize * self.k, 2 * self.k]
        self.bytes = sum(self._widths)

    def pack(self, logits: Tensor, actual: Tensor) -> Tensor:
        """Overwrites `logits`. The `actual` tokens are always kept: the text shows they matter."""
        ids = logits.topk(self.k).indices
        absent = (ids != actual[:, None]).all(dim=1)
        ids[:, -1] = actual.where(absent, ids[:, -1])
        kept = logits.gather(1, ids)
        highest = kept[:, :1]  # Differences from it keep their digits in float16.
        others = logits.scatter_(1, ids, -torch.inf).sub_(highest)
        rests = [(others if t == 1 else others / t).logsumexp(dim=1) for t in self.temperatures]
        parts = (
            torch.stack(rests, dim=1).clamp(min=_LOWEST),
            ids.to(self._id_type),
            (kept - highest).clamp(min=_LOWEST).half(),
        )
        return torch.cat([part.view(torch.uint8) for part in parts], dim=1)

    def unpack(self, packed: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
        """The kept tokens, best first, and log-probabilities with a last column for the rest."""
        types = torch.float32, self._id_type, torch.float16
        rests, ids, logits = (
            part.clone(memory_format=torch.contiguous_format).view(dtype)
            for part, dtype in zip(packed.split(self._widths, dim=1), types, strict=True)
        )
        rest = rests[:, self.temperatures.index(temperature), None]
        return ids.long(), torch.cat([logits.float() / temperature, rest], dim=1).log_softmax(dim=1)
