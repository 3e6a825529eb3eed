"""Packing a folder for upload, and unpacking an upload within limits."""

import os
import stat
import zipfile

import pytest

from potstill import InputError
from potstill.limits import Limits
from potstill.packing import packed
from potstill.readers import archives


def unpacked(folder, members, **limits):
    path = folder / "upload.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return archives.unpack(path, folder / "inside" / "out", Limits(**limits))


def names_in(path):
    with packed(path) as upload, zipfile.ZipFile(upload) as archive:
        return archive.namelist()


def test_wrapping_folders_and_litter_are_dropped(tmp_path):
    members = {
        "a/b/model.onnx": "model",
        "__MACOSX/a/._b": "",
        "a/.DS_Store": "",
        "a/Thumbs.db": "",
    }
    folder = unpacked(tmp_path, members)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"model.onnx": "model"}


@pytest.mark.parametrize("name", ["../escaped", "a/../../escaped", "..\\escaped", "{}/escaped"])
def test_an_entry_that_points_outside_is_refused(tmp_path, name):
    with pytest.raises(InputError) as caught:
        unpacked(tmp_path, {name.format(tmp_path): "text"})
    assert caught.value.code == "unsafe_archive"
    assert not list(tmp_path.rglob("escaped"))


def test_a_link_becomes_a_plain_file(tmp_path):
    link = zipfile.ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    folder = unpacked(tmp_path, {link: "../../upload.zip"})
    assert not (folder / "link").is_symlink()


@pytest.mark.parametrize(
    ("limit", "exact"), [("max_unpacked_bytes", 2_000_000), ("max_archive_entries", 2)]
)
def test_limits_are_checked_before_anything_is_written(tmp_path, limit, exact):
    members = {"first": bytes(1_000_000), "second": bytes(1_000_000)}
    with pytest.raises(InputError, match=f"POTSTILL_{limit.upper()}"):
        unpacked(tmp_path, members, **{limit: exact - 1})
    assert not list(tmp_path.rglob("first"))
    assert (unpacked(tmp_path, members, **{limit: exact}) / "second").stat().st_size == 1_000_000


def test_a_plain_file_is_sent_as_it_is(tmp_path):
    (path := tmp_path / "model.onnx").write_text("model")
    with packed(path) as upload:
        assert upload == path


def test_an_onnx_file_takes_its_weights_along_and_nothing_else(tmp_path):
    for name in ("model.onnx", "model.onnx.data", "notes.txt"):
        (tmp_path / name).write_text(name)
    assert names_in(tmp_path / "model.onnx") == ["model.onnx", "model.onnx.data"]


def test_hidden_files_stay_behind(tmp_path):
    for name in ("weights/model.pt", ".env", ".git/config"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    assert names_in(tmp_path) == ["weights/model.pt"]


def test_the_same_content_packs_to_the_same_bytes_and_leaves_nothing(tmp_path):
    (path := tmp_path / "model.pt").write_text("model")
    with packed(tmp_path) as first:
        before = first.read_bytes()
    os.utime(path, (1e9, 1e9))
    with packed(tmp_path) as second:
        assert second.read_bytes() == before
    assert not first.exists()


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.onnx does not exist"):
        names_in(tmp_path / "absent.onnx")
