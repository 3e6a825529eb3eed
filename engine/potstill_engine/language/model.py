"""A language model, parted into its body and its head, so that logits come a few at a time."""

from collections.abc import Iterator
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.activations import NewGELUActivation

from potstill.errors import InputError
from potstill.limits import Limits
from potstill_engine import layers
from potstill_engine.language.head import Head, make_head
from potstill_engine.language.tokens import NONE, Tokeniser
from potstill_engine.pretrained import hugging_face, tokenizers
from potstill_engine.pretrained.folders import Folder, refusing

_LOGITS_AT_A_TIME = 1 << 24
_MOST_POSITIONS = 1024


class LanguageModel(nn.Module):
    def __init__(self, transformer: Any, tokeniser: Tokeniser) -> None:
        super().__init__()
        self.transformer: Any = transformer.eval()
        self.tokeniser = tokeniser
        transformer.generation_config = transformers.GenerationConfig(
            eos_token_id=tokeniser.stops or None, pad_token_id=next(iter(tokeniser.stops), 0)
        )
        for name, module in list(transformer.named_modules()):
            if isinstance(module, NewGELUActivation):  # The same function in one pass, not eight.
                transformer.set_submodule(name, nn.GELU("tanh"))

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """What the head is given at each position, and the last layer's hidden states."""
        given: list[Tensor] = []

        def intercept(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            given.append(inputs[0])
            return inputs[0][:, :0]

        with (
            self.transformer.get_output_embeddings().register_forward_pre_hook(intercept),
            layers.tapped({"last": self.transformer.base_model}) as seen,
        ):
            self.transformer(**self.inputs(tokens))
        return given[0], seen["last"]

    def inputs(self, tokens: Tensor) -> dict[str, Any]:
        ids, real = tokens[..., 0], tokens[..., 0] != NONE
        named = {"input_ids": ids.where(real, self.tokeniser.library.pad_token_id or 0)}
        # No token looks ahead in a causal model, so padding on the right needs no mask.
        return named | (
            {"use_cache": False} if self.tokeniser.causal else {"attention_mask": real.long()}
        )

    def head(self, *, bf16: bool = False) -> Head:
        layer, size = self.transformer.get_output_embeddings(), self.tokeniser.size
        bias = None if layer.bias is None else layer.bias.detach()[:size]
        return make_head(layer.weight.detach()[:size], bias, bf16=bf16)

    def chunks(self, count: int, pieces: float = 1) -> Iterator[slice]:
        """Runs of positions with few enough logits to hold, each cut further into `pieces`."""
        size = max(1, int(_LOGITS_AT_A_TIME / pieces / self.tokeniser.size))
        return (slice(start, start + size) for start in range(0, count, size))

    @torch.no_grad()
    def generate(
        self, prompts: list[list[int]], most: int, *, seed: int | None = None, least: int = 0
    ) -> list[list[int]]:
        """Each answer, with its stop token if it reached one. Greedy, unless there is a `seed`."""
        device, stops = self.transformer.device, self.tokeniser.stops
        rows = [torch.tensor(prompt) for prompt in prompts]
        ids = nn.utils.rnn.pad_sequence(rows, True, NONE, "left").to(device)
        padding = range(self.tokeniser.size, self.transformer.config.vocab_size)
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.manual_seed(seed or 0)
            written = self.transformer.generate(
                input_ids=ids.clamp(min=0),
                attention_mask=(ids != NONE).long(),
                max_new_tokens=max(1, min(most, self.tokeniser.positions - ids.shape[1])),
                min_new_tokens=least,
                suppress_tokens=list(padding) or None,
                use_cache=True,
                **({"do_sample": False} if seed is None else {"do_sample": True, "top_k": 0}),
            )
        return [
            row[: next((at + 1 for at, token in enumerate(row) if token in stops), None)]
            for row in written[:, ids.shape[1] :].tolist()
        ]


def load(folder: Folder, limits: Limits, most_tokens: int | None, *, causal: bool) -> LanguageModel:
    types = hugging_face.CAUSAL_TYPES if causal else hugging_face.TEXT_TYPES
    config = hugging_face.read_config(folder, types)
    library = tokenizers.read(folder, config)
    library.chat_template = tokenizers.chat_template(folder) if causal else None
    if not causal and library.mask_token_id is None:
        raise InputError("wrong_tokenizer", "The tokenizer has no mask token.")
    auto_class = transformers.AutoModelForCausalLM if causal else transformers.AutoModelForMaskedLM
    transformer = hugging_face.build(auto_class, config, folder.weights(), limits, whole=True)
    listed = folder.json("generation_config.json").get("eos_token_id")
    named = [library.eos_token_id, *(listed if isinstance(listed, list) else [listed])]
    stops = [token for token in dict.fromkeys(named) if token in range(len(library))]
    positions = tokenizers.describe(library, config, most_tokens or _MOST_POSITIONS).max_tokens
    model = LanguageModel(transformer, Tokeniser(library, stops * causal, positions, causal=causal))
    with refusing("run the model"), torch.no_grad():
        tokens = torch.arange(4)[None, :, None].expand(1, 4, 2) % model.tokeniser.size
        own = transformer(**model.inputs(tokens))[0][..., : model.tokeniser.size]
        if not torch.allclose(model.head()(model(tokens)[0]), own, rtol=1e-3, atol=1e-3):
            raise ValueError("its logits are not finite, or do not come from one linear layer")
    return model
