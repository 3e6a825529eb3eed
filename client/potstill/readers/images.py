"""Image files, alone, in a folder, or in a zip or tar archive."""

import io
import lzma
import tarfile
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

from PIL import Image, ImageOps

from potstill.errors import InputError
from potstill.limits import Limits
from potstill.readers import archives
from potstill.readers.data_file import DataFile
from potstill.readers.formats import damaged, identify

# Not every format that Pillow knows: some, such as EPS, are programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "PPM")
_NOT_IMAGES = {".csv", ".html", ".json", ".jsonl", ".md", ".pdf", ".tsv", ".txt", ".xml", ".yaml"}
_PAPERS = {"license", "licence", "readme"}
# No image within the pixel limit is stored in more than this, at 16 bits in four channels.
_MAX_BYTES_A_PIXEL = 9


def files(file: DataFile) -> Iterator[tuple[PurePosixPath, bytes]]:
    """The name and content of everything that should be an image. Nothing is unpacked to disk."""
    if file.path.is_dir():
        return _in_folder(file.path)
    if identify(file.path) == "zip":
        return _in_zip(file.path, file.limits)
    if _is_tar(file.path):
        return _in_tar(file.path, file.limits)
    _check_size(file.filename, file.path.stat().st_size, file.limits)
    return iter([(PurePosixPath(file.filename), file.path.read_bytes())])


def holds_images(file: DataFile) -> bool:
    """Going by the name of its first entry."""
    if identify(file.path) == "zip":
        with archives.open_zip(file.path, file.limits) as archive:
            names = list(map(_image_name, archive.namelist()))
    else:
        names = [name for name, _ in islice(files(file), 1)] if _is_tar(file.path) else []
    first = next((name.suffix.lower() for name in names if name), "")
    return Image.registered_extensions().get(first) in _FORMATS


def decode(name: str, content: bytes, least_side: int, limits: Limits) -> Image.Image | None:
    """The image as a viewer would show it, or None if it cannot be read."""
    Image.MAX_IMAGE_PIXELS = None  # Ours applies, below, before any pixel is decoded.
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
        limits.enforce("max_image_pixels", image.width * image.height, f"{name} has {{}} pixels")
        image.draft(None, (2 * least_side, 2 * least_side))  # A large JPEG decodes much sooner.
        ImageOps.exif_transpose(image, in_place=True)
        return plain(image)
    except InputError, MemoryError:
        raise
    except Exception:  # Pillow's decoders raise errors of many kinds.
        return None


def plain(image: Image.Image) -> Image.Image:
    """As 8-bit grey or RGB, with white behind whatever is transparent."""
    if image.mode.startswith("I;16"):
        return image.convert("I").point(lambda value: value / 257 + 0.5).convert("L")
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    return image.convert("L" if image.mode in ("1", "L") else "RGB")


def _is_tar(path: Path) -> bool:
    try:
        return identify(path) == "other" and tarfile.is_tarfile(path)
    except (EOFError, zlib.error) as error:
        raise damaged("archive", error) from error


def _in_folder(folder: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        if name := _image_name(path.relative_to(folder).as_posix()):
            yield name, path.read_bytes()


def _in_zip(path: Path, limits: Limits) -> Iterator[tuple[PurePosixPath, bytes]]:
    with archives.open_zip(path, limits) as archive:
        for entry in sorted(archive.infolist(), key=lambda entry: entry.filename):
            if name := _image_name(entry.filename):
                _check_size(entry.filename, entry.file_size, limits)
                yield name, archive.read(entry)


def _in_tar(path: Path, limits: Limits) -> Iterator[tuple[PurePosixPath, bytes]]:
    unpacked = 0
    try:
        with tarfile.open(path) as archive:
            for count, entry in enumerate(archive, 1):
                unpacked += entry.size
                limits.enforce("max_archive_entries", count, "The archive has at least {} entries")
                limits.enforce("max_unpacked_bytes", unpacked, "It unpacks to at least {} bytes")
                name = _image_name(entry.name) if entry.isreg() else None
                if name and (content := archive.extractfile(entry)):
                    _check_size(entry.name, entry.size, limits)
                    yield name, content.read()
            # `tarfile` takes a missing or broken header for the end, which is marked by zeros.
            archive.fileobj.seek(archive.offset)
            if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise damaged("archive", "it ends too soon")
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        raise damaged("archive", error) from error


def _image_name(entry: str) -> PurePosixPath | None:
    name = archives.entry_path(entry)
    if name is None or name.suffix.lower() in _NOT_IMAGES or name.name.lower() in _PAPERS:
        return None
    return name


def _check_size(name: str, size: int, limits: Limits) -> None:
    pixels = size // _MAX_BYTES_A_PIXEL
    limits.enforce("max_image_pixels", pixels, f"{name} is as large as an image of {{}} pixels")
