"""Small pictures, archives of them, and tiny image models with random weights."""

import io
import tarfile
import zipfile
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import onnx
import torch
from PIL import Image
from torch import nn

SIDE = 16


def pictures(count=60, height=SIDE, width=SIDE, seed=0):
    """Smooth colour fields, as (count, height, width, 3) bytes."""
    corners = np.random.default_rng(seed).integers(256, size=(count, 3, 3, 3), dtype=np.uint8)
    return np.stack([Image.fromarray(x).resize((width, height), Image.BICUBIC) for x in corners])


def encoded(image, kind="PNG", **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


def named(images, folders=("pictures",)):
    return {f"{folders[at % len(folders)]}/{at:04}.png": encoded(x) for at, x in enumerate(images)}


def archive(parent, entries, kind="zip"):
    path = Path(mkdtemp(dir=parent), f"images.{kind}")
    if kind == "zip":
        with zipfile.ZipFile(path, "w") as bundle:
            for name, content in entries.items():
                bundle.writestr(name, content)
        return path
    with tarfile.open(path, "w:gz" if kind == "tgz" else "w") as bundle:
        for name, content in entries.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            bundle.addfile(entry, io.BytesIO(content))
    return path


def as_floats(images):
    return np.ascontiguousarray(images.transpose(0, 3, 1, 2) / np.float32(255))


def convnet():
    """Takes `as_floats(pictures())`, and finds each of 3 classes about as often."""
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 16, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(16 * (SIDE // 4) ** 2, 3)
    model = nn.Sequential(*layers).requires_grad_(False)
    usual = model(torch.from_numpy(as_floats(pictures(200))))
    model[-1].weight *= (3 / usual.std(dim=0))[:, None]
    model[-1].bias.sub_(usual.mean(dim=0)).mul_(3 / usual.std(dim=0))
    return model


def onnx_convnet(channels_last=False):
    shape = f"{SIDE},{SIDE},3" if channels_last else f"3,{SIDE},{SIDE}"
    order = "0,3,1,2" if channels_last else "0,1,2,3"
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        teacher (float[batch,{shape}] x) => (float[batch,3] y) {{
            ordered = Transpose<perm=[{order}]>(x)
            found = Conv<strides=[4,4]>(ordered, kernel, shift)
            kept = Relu(found)
            flat = Flatten(kept)
            y = Gemm<transB=1>(flat, weight, bias)
        }}""")
    names = ("kernel", "shift", "weight", "bias")
    for name, tensor in zip(names, convnet().parameters(), strict=True):
        model.graph.initializer.append(onnx.numpy_helper.from_array(tensor.numpy(), name))
    return model


def timm_folder(parent, name="test_resnet", classes=3, size=32):
    """The model, and its folder as the hub would hold it."""
    import timm

    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=classes).requires_grad_(False)
    model.pretrained_cfg |= {"input_size": (3, size, size), "crop_pct": 0.8, "std": (0.2, 0.3, 0.4)}
    for _ in range(20):  # Real statistics in its normalisation, so that outputs vary.
        model(torch.from_numpy(as_floats(pictures(8, size, size))))
    folder = Path(mkdtemp(dir=parent), "model")
    names = {"label_names": ["ant", "bee", "cow", "doe"][:classes]} if classes <= 4 else {}
    timm.models._hub.save_for_hf(model.eval(), folder, names, safe_serialization=True)
    return model, folder
