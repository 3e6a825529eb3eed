import numpy as np
import pytest
import torchvision.transforms.functional as vision
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from potstill import InputError
from potstill.inputs import ImageInput
from potstill.limits import Limits
from potstill.readers.data_file import DataFile
from potstill.spec import DataOptions
from tests.support import images

INPUT = ImageInput(size=(16, 16), resize=16)
PICTURES = images.pictures(5)


def read(path, model_input=INPUT, limits=None, **options):
    file = DataFile(path, path.parent, DataOptions(**options), limits or Limits(), path.name)
    return list(model_input.read(file))


def rows_of(tmp_path, entries, kind="zip"):
    return np.concatenate([chunk.rows for chunk in read(images.archive(tmp_path, entries, kind))])


@pytest.mark.parametrize("kind", ["zip", "tar", "tgz"])
def test_an_archive_gives_its_images_and_ignores_litter(tmp_path, kind):
    litter = ["__MACOSX/._0.png", "a/.DS_Store", "a/Thumbs.db", "labels.csv", "README"]
    entries = images.named(PICTURES, ["outer/inner"]) | dict.fromkeys(litter, b"litter")
    (chunk,) = read(images.archive(tmp_path, entries, kind), label_folders=True)
    assert np.array_equal(chunk.rows, PICTURES)
    assert chunk.labels.tolist() == ["inner"] * 5
    assert chunk.names[0] == "outer/inner/0000.png"
    assert not chunk.unreadable


def test_an_image_is_turned_as_its_exif_says(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = Image.fromarray(PICTURES[0]).transpose(Image.Transpose.ROTATE_90)
    (row,) = rows_of(tmp_path, {"a.png": images.encoded(sideways, exif=exif)})
    assert np.array_equal(row, PICTURES[0])


def test_grey_deep_and_transparent_images_look_as_in_a_viewer(tmp_path):
    grey, half_clear = PICTURES[0, ..., 0], np.full((16, 16, 1), 255, np.uint8)
    half_clear[:8] = 0
    saved = [grey, grey.astype(np.uint16) * 257, np.dstack([PICTURES[0], half_clear])]
    rows = rows_of(tmp_path, images.named(saved))
    assert np.array_equal(rows[0], np.dstack([grey] * 3))
    assert np.array_equal(rows[1], rows[0])
    assert (rows[2, :8] == 255).all()
    assert np.array_equal(rows[2, 8:], PICTURES[0, 8:])


@pytest.mark.parametrize("shape", [(90, 61), (40, 133), (9, 12)])
def test_resizing_matches_torchvision(shape):
    image = Image.fromarray(images.pictures(1, *shape)[0])
    expected = vision.center_crop(vision.resize(image, 37), 32)
    (row,) = ImageInput(size=(32, 32), resize=37).take([image])
    assert np.abs(row.astype(int) - np.asarray(expected)).max() <= 1


def test_arrays_in_any_layout_give_the_same_rows():
    for pixels in (PICTURES, PICTURES.transpose(0, 3, 1, 2), PICTURES.astype(np.float64)):
        assert np.array_equal(INPUT.take(pixels), PICTURES)


@pytest.mark.parametrize("pixels", [PICTURES / 255, PICTURES - 300.0, (PICTURES > 99) * 1.0])
def test_pixels_that_are_already_scaled_are_refused(pixels):
    with pytest.raises(InputError, match="whole pixels from 0 to 255"):
        INPUT.take(pixels)


def test_unreadable_files_are_named(tmp_path):
    broken = {"cut.jpg": images.encoded(PICTURES[0], "JPEG")[:-150], "photo.heic": b"unknown"}
    (chunk,) = read(images.archive(tmp_path, images.named(PICTURES) | broken))
    assert chunk.unreadable == ("cut.jpg", "photo.heic")
    assert np.array_equal(chunk.rows, PICTURES)


@pytest.mark.parametrize(
    ("kind", "kept"), [("tar", 4096), ("tar", 4000), ("tgz", 900), ("zip", 900)]
)
def test_a_truncated_archive_is_refused(tmp_path, kind, kept):
    entries = {f"{at}.ppm": images.encoded(x, "PPM").ljust(1536) for at, x in enumerate(PICTURES)}
    path = images.archive(tmp_path, entries, kind)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="damaged or truncated"):
        read(path)


@pytest.mark.parametrize("kind", ["zip", "tar"])
@pytest.mark.parametrize(
    "limit", [{"max_image_pixels": 255}, {"max_archive_entries": 4}, {"max_unpacked_bytes": 999}]
)
def test_limits_are_named(tmp_path, kind, limit):
    with pytest.raises(InputError, match=f"POTSTILL_{next(iter(limit)).upper()}"):
        read(images.archive(tmp_path, images.named(PICTURES), kind), limits=Limits(**limit))


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.sampled_from(["zip", "tar", "tgz"]), st.integers(0, 2500), st.binary(max_size=8))
def test_damage_anywhere_is_an_input_error_at_worst(tmp_path_factory, kind, place, damage):
    path = images.archive(tmp_path_factory.getbasetemp(), images.named(PICTURES), kind)
    content = path.read_bytes()
    path.write_bytes(content[:place] + damage + content[place + len(damage) :])
    try:
        chunks = read(path)
    except InputError as error:
        assert error.message
    else:
        assert all(chunk.rows.shape[1:] == (16, 16, 3) for chunk in chunks)
