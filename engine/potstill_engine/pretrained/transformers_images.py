"""Image classifiers from transformers."""

from typing import Any

import torch
import transformers
from PIL import Image
from torch import Tensor, nn

from potstill.errors import InputError
from potstill.inputs import ImageInput
from potstill.inputs.pixels import PixelScaling
from potstill.limits import Limits
from potstill_engine.pretrained import hugging_face
from potstill_engine.pretrained.folders import Folder
from potstill_engine.pretrained.image_model import ImageModel

_PROCESSORS = ("ConvNext", "DeiT", "MobileNetV2", "ViT")


class _Logits(nn.Module):
    def __init__(self, transformer: nn.Module) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(self, pixel_values: Tensor) -> Tensor:
        logits: Tensor = self.transformer(pixel_values=pixel_values)[0]
        return logits


def load(folder: Folder, limits: Limits) -> ImageModel:
    config = hugging_face.read_config(folder, hugging_face.IMAGE_TYPES)
    if folder.architecture().endswith("WithTeacher"):
        raise ValueError("it has two heads")
    auto_class = transformers.AutoModelForImageClassification
    model = hugging_face.build(auto_class, config, folder.weights(), limits, whole=True)
    return ImageModel(
        _Logits(model),
        _processor(folder, config),
        hugging_face.class_names(config),
        {"name": f"transformers:{config.model_type}"},
        lambda: _Logits(type(model)(config)),
        multi_label=config.problem_type == "multi_label_classification",
    )


def _processor(folder: Folder, config: Any) -> ImageInput:
    """What the model type's own image processor would do with the saved settings."""
    saved = folder.json("preprocessor_config.json")
    if not saved:
        message = "The folder has no preprocessor_config.json. Add it with `save_pretrained`."
        raise InputError("missing_preprocessing", message)
    named = str(saved.get("image_processor_type") or saved.get("feature_extractor_type"))
    family = next((f for f in _PROCESSORS if named.startswith(f)), None)
    if family is None:
        raise ValueError(f"its image processor, {named}, is not one of {', '.join(_PROCESSORS)}")
    known = ("size", "crop_size", "crop_pct", "resample", "rescale_factor")
    kept = {
        k: v
        for k, v in saved.items()
        if k in known or k.startswith(("do_", "image_mean", "image_std"))
    }
    processor = getattr(transformers, f"{family}ImageProcessor")(**kept)

    side = processor.size.shortest_edge
    resize: int | tuple[int, int] = side or (processor.size.height, processor.size.width)
    size = (side, side) if side else resize
    if family == "ConvNext":
        resize = int(side / processor.crop_pct) if side < 384 else size
    elif processor.do_center_crop:
        size = processor.crop_size.height, processor.crop_size.width
    scaling = PixelScaling(scale=processor.rescale_factor if processor.do_rescale else 1)
    if processor.do_normalize:
        scaling.mean, scaling.std = (
            torch.tensor(values, dtype=torch.float64).ravel().tolist()
            for values in (processor.image_mean, processor.image_std)
        )
    return ImageInput.model_validate(
        {
            "channels": config.num_channels,
            "size": size,
            "resize": resize,
            "interpolation": Image.Resampling(int(processor.resample)).name.lower(),
            "scaling": scaling,
        }
    )
