"""Input past a stated limit is refused by its header, and a newer format by its number."""

import json
import struct
import zlib

import nibabel
import numpy as np
import pytest
import tifffile
import torch

from plpi_ext.errors import InputError
from plpi_ext.io.box_labels import read_labels
from plpi_ext.io.checkpoints import read_checkpoint
from plpi_ext.io.coco import MAX_CLASSES, read_coco
from plpi_ext.io.codebooks import MAX_ROWS, read_entries
from plpi_ext.io.formats import read_record
from plpi_ext.io.images import read_bgr
from plpi_ext.io.rasters import read_raster


def empty_png(path, side):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0), b"IDAT"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path


@pytest.mark.parametrize("read", [read_bgr, read_raster])
@pytest.mark.parametrize("side", [13_350, 100_000])
def test_too_many_pixels(tmp_path, read, side):
    with pytest.raises(InputError, match=r"huge\.png has more than 178,000,000 pixels"):
        read(empty_png(tmp_path / "huge.png", side))


def test_too_many_voxels(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2048, 2048, 513))
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(4))
    tifffile.imwrite(tmp_path / "huge.tif", shape=(33, 8192, 8192), dtype=np.uint8)  # a sparse file
    for name in ("huge.nii", "huge.tif"):
        with pytest.raises(InputError, match=f"{name} has 2,.* values; cut it"):
            read_raster(tmp_path / name)


def test_too_many_classes(tmp_path, collages):
    names = [f"class {number}" for number in range(MAX_CLASSES + 1)]
    categories = [dict(id=number, name=name) for number, name in enumerate(names)]
    (tmp_path / "a.json").write_text(json.dumps(dict(images=[], categories=categories)))
    (tmp_path / "classes.txt").write_text("\n".join(names))
    with pytest.raises(InputError, match=r"a\.json: it has 20,001 classes; the limit is 20,000"):
        read_coco(tmp_path / "a.json")
    with pytest.raises(InputError, match=r"classes\.txt has 20,001 classes"):
        read_labels(tmp_path, collages / "train")


def test_too_many_barcodes_but_not_too_many_empty_rows(tmp_path):
    (tmp_path / "long.csv").write_text("ACGTACGT,a\n" * (MAX_ROWS + 1))
    with pytest.raises(InputError, match=r"long\.csv has 1,001,001 rows"):
        read_entries(tmp_path / "long.csv")
    (tmp_path / "sheet.csv").write_text("ACGTACGT,a\n" + ",\n" * (MAX_ROWS + 1))
    assert read_entries(tmp_path / "sheet.csv") == [("ACGTACGT", "a")]


@pytest.mark.parametrize("version", [2, "2.0"])
def test_a_newer_format_is_refused_by_name(tmp_path, version):
    torch.save(dict(state_dict={}, meta=dict(plpi_format=version)), tmp_path / "a.pth")
    (tmp_path / "a.json").write_text(json.dumps(dict(plpi_format=version)))
    with pytest.raises(InputError, match=r"a\.pth has format 2.*upgrade"):
        read_checkpoint(tmp_path / "a.pth")
    with pytest.raises(InputError, match=r"a\.json has format 2.*upgrade"):
        read_record(tmp_path / "a.json", 1)


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"plpi_for'])
def test_a_damaged_record_is_named(tmp_path, text):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(InputError, match=r"run\.json is damaged"):
        read_record(tmp_path / "run.json", 1)
