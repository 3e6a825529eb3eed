"""Each teacher must see an image exactly as its own library would show it."""

import numpy as np
import pyarrow.parquet
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image

from potstill_engine.teachers import sixteen_bits
from tests.support import images, models, text

PICTURES = images.pictures(24, 50, 41)
FP32 = {"epochs": 1, "synthetic_rows": 0, "precision": "fp32"}
SMALL = {"name": "cnn", "channels": [4, 4]}


def assert_labelled_as(tmp_path, teacher_file, model, transform, **spec):
    data = images.archive(tmp_path, images.named(PICTURES))
    done = models.distill(tmp_path, teacher_file, data, training=FP32, student=SMALL, **spec)
    with torch.no_grad():
        expected = model(torch.stack([transform(Image.fromarray(x)) for x in PICTURES])).numpy()
    assert np.abs(done.soft_labels() - expected).mean() < 0.05 * expected.std(axis=0).mean()
    return done


def test_a_timm_folder(tmp_path):
    model, folder = images.timm_folder(tmp_path)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    done = assert_labelled_as(tmp_path, text.zipped(folder), model, transform)
    assert done.student.labels == ["ant", "bee", "cow"]
    table = pyarrow.parquet.read_table(done.artifact("soft_labels.parquet"))
    assert table["file"].to_pylist() == list(images.named(PICTURES))


def test_a_timm_state_dict(tmp_path):
    model = images.timm_folder(tmp_path, classes=4)[0]
    settings = timm.get_pretrained_cfg("test_resnet").to_dict()
    transform = timm.data.create_transform(**timm.data.resolve_data_config(settings))
    teacher = {"architecture": {"name": "timm:test_resnet"}}
    assert_labelled_as(tmp_path, model.state_dict(), model, transform, teacher=teacher)


def test_a_torchvision_state_dict_with_its_own_preprocessing(tmp_path):
    torch.manual_seed(0)
    model = torchvision.models.squeezenet1_1(num_classes=5).eval()
    transform = torchvision.transforms._presets.ImageClassification(
        crop_size=40, resize_size=40, mean=[0.5], std=[0.1]
    )
    teacher = {
        "architecture": "torchvision:squeezenet1_1",
        "preprocess": {"size": 40, "mean": 0.5, "std": 0.1},
    }
    assert_labelled_as(tmp_path, model.state_dict(), model, transform, teacher=teacher)


@pytest.mark.parametrize("kind", ["resnet", "vit", "mobilenet_v2"])
def test_a_transformers_folder(tmp_path, kind):
    torch.manual_seed(0)
    settings, processor = {
        "resnet": (
            {"embedding_size": 8, "hidden_sizes": [8, 8], "depths": [1, 1]},
            transformers.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.8),
        ),
        "vit": (
            {"image_size": 32, "hidden_size": 24, "num_hidden_layers": 1, "intermediate_size": 8},
            transformers.ViTImageProcessor(size=32, image_std=[0.1, 0.2, 0.3]),
        ),
        "mobilenet_v2": (
            {"depth_multiplier": 0.1, "initializer_range": 0.3},
            transformers.MobileNetV2ImageProcessor(size={"shortest_edge": 40}, crop_size=32),
        ),
    }[kind]
    config = transformers.AutoConfig.for_model(kind, num_labels=3, **settings)
    model = transformers.AutoModelForImageClassification.from_config(config).eval()
    assert_labelled_as(
        tmp_path,
        text.saved(tmp_path, model, processor),
        lambda pixels: model(pixels).logits,
        lambda image: processor(image, return_tensors="pt").pixel_values[0],
    )


@pytest.mark.parametrize("scale", [255, 1 / 255])
@pytest.mark.parametrize("channels_last", [False, True])
def test_an_onnx_teacher_takes_image_files_once_told_their_scale(tmp_path, channels_last, scale):
    pictures = images.pictures(30)
    done = models.distill(
        tmp_path,
        images.onnx_convnet(channels_last),
        images.archive(tmp_path, images.named(pictures)),
        teacher={"preprocess": {"scale": scale}},
    )
    expected = models.outputs(images.convnet(), images.as_floats(pictures))
    assert done.soft_labels() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64", "files"])
def test_the_scale_of_pixels_is_never_guessed(tmp_path, dtype):
    pictures = images.pictures(30)
    if dtype == "files":
        data = images.archive(tmp_path, images.named(pictures))
    else:
        data = pictures.transpose(0, 3, 1, 2).astype(dtype)
    assert "teacher.preprocess" in models.refusal(tmp_path, images.onnx_convnet(), data).message


def test_flat_pixels_are_scaled_for_training_and_prediction(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(50, models.WIDTH), dtype=np.uint8)
    assert models.refusal(tmp_path, None, pixels).code == "unscaled_pixels"
    scaled = models.distill(tmp_path, None, pixels, teacher={"preprocess": {"scale": 255}})
    floats = pixels / np.float32(255)
    assert scaled.soft_labels() == pytest.approx(models.outputs(models.mlp(), floats), abs=1e-4)
    assert scaled.student.predict(pixels) == pytest.approx(scaled.student.run(floats), abs=1e-4)


@pytest.mark.parametrize(
    ("architecture", "code"),
    [
        ("timm:test_vit", "wrong_architecture"),
        ("torchvision:resnet18", "wrong_architecture"),
        ("timm:resnet_18", "unknown_architecture"),
        ("torchvision:fcn_resnet50", "unknown_architecture"),
    ],
)
def test_weights_of_another_architecture_are_refused(tmp_path, architecture, code):
    weights = images.timm_folder(tmp_path)[0].state_dict()
    error = models.refusal(tmp_path, weights, PICTURES, teacher={"architecture": architecture})
    assert (error.code, error.param) == (code, "teacher.architecture")


def test_a_timm_config_cannot_name_another_source(tmp_path):
    folder = images.timm_folder(tmp_path)[1]
    text.edit_json(folder / "config.json", architecture=f"local-dir:{folder}")
    assert models.refusal(tmp_path, text.zipped(folder), PICTURES).code == "unknown_architecture"


def test_bf16_folds_batch_norms_and_leaves_the_teacher_as_it_was():
    torch.manual_seed(0)
    model = timm.create_model("test_resnet", num_classes=3, zero_init_last=False)
    pixels = 3 * torch.randn(8, 3, 32, 32) + 1
    with torch.no_grad():
        for _ in range(20):  # So that the running statistics matter.
            model(pixels)
        expected = model.eval()(pixels)
        folded = sixteen_bits.converted(model)
        left = [name for name, m in folded.named_modules() if isinstance(m, torch.nn.BatchNorm2d)]
        assert left == ["bn1"]  # It follows a stack of layers.
        assert (folded(pixels.bfloat16()) - expected).norm() < 0.1 * expected.norm()
        assert torch.equal(model(pixels), expected)
