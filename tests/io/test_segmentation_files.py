from pathlib import Path

import cv2
import nibabel
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter

from plpi_ext.core.centre_lines import CentreLines
from plpi_ext.errors import InputError
from plpi_ext.io.centre_lines import read_centre_lines, write_swc
from plpi_ext.io.masks import MaskClasses, read_mask
from plpi_ext.io.pairing import find_files, pair_by_name
from plpi_ext.io.rasters import read_raster, require_same_place, write_raster

BOX = np.zeros((40, 48), np.uint8)
BOX[8:24, 16:40] = 1


def labels_of(*paths):
    masks = {path: read_mask(path) for path in paths}
    counts = {
        p: dict(zip(*(a.tolist() for a in np.unique(m, return_counts=True)), strict=True))
        for p, m in masks.items()
    }
    classes = MaskClasses.found_in(counts)
    return classes, [classes.labels(mask, path) for path, mask in masks.items()]


def paletted(indices, colours):
    picture = Image.fromarray(indices)
    picture.putpalette(np.uint8(colours).tobytes())
    return picture


BINARY = {
    "ones.png": Image.fromarray(BOX),
    "white.png": Image.fromarray(255 * BOX),
    "bit.png": Image.fromarray(BOX > 0),
    "bit.tif": Image.fromarray(BOX > 0),
    "deep.png": Image.fromarray(65535 * BOX.astype(np.uint16)),
    "float.tif": Image.fromarray(BOX.astype(np.float32)),
    "rgb.png": Image.fromarray(255 * BOX).convert("RGB"),
    "red.bmp": Image.fromarray(BOX[..., None] * np.uint8([200, 0, 0])),
    "red on white.png": Image.fromarray(255 - BOX[..., None] * np.uint8([0, 255, 255])),
    "layer.png": Image.fromarray(BOX[..., None] * np.uint8([0, 0, 0, 255])),
    "nearly white.gif": paletted(1 - BOX, [[253] * 3, [3] * 3]),
    "lossy.jpg": Image.fromarray(255 * BOX).filter(ImageFilter.GaussianBlur(0.4)),
}


@pytest.mark.parametrize("name", BINARY)
def test_binary_masks_read_alike(tmp_path, name):
    BINARY[name].save(tmp_path / name)
    classes, (labels,) = labels_of(tmp_path / name)
    assert classes.names == ["background", "foreground"]
    assert np.array_equal(labels, BOX)


@pytest.mark.parametrize(
    ("masks", "labels"),
    [
        ([[0, 1], [0, 255]], [[0, 1], [0, 1]]),
        ([[0, 1, 255], [0, 255, 255]], [[0, 1, 255], [0, 255, 255]]),
        ([[0, 2, 255], [0, 5, 0]], [[0, 1, 255], [0, 2, 0]]),
        ([[0, 128, 255], [0, 0, 255]], [[0, 1, 2], [0, 0, 2]]),
        ([[0, 0], [0, 7]], [[0, 0], [0, 1]]),
        ([[*range(19), 255]], [[*range(19), 255]]),
    ],
)
def test_255_is_ignored_only_beside_class_numbers(tmp_path, masks, labels):
    for number, mask in enumerate(masks):
        Image.fromarray(np.uint8([mask])).save(tmp_path / f"{number}.png")
    classes, found = labels_of(*sorted(tmp_path.iterdir()))
    stored = MaskClasses(**vars(classes))
    assert [each[0].tolist() for each in found] == labels
    assert stored.labels(read_mask(tmp_path / "0.png"), tmp_path)[0].tolist() == labels[0]


def test_colours_come_back_in_predictions_and_voc_outlines_are_ignored(tmp_path):
    palette = np.zeros((256, 3))
    palette[[7, 15, 255]] = [128, 0, 0], [0, 128, 0], [224, 224, 192]
    paletted(np.uint8([[0, 15, 7, 255]]), palette).save(tmp_path / "mask.png")
    classes, (labels,) = labels_of(tmp_path / "mask.png")
    assert labels.tolist() == [[0, 1, 2, 255]]
    values, colours = classes.drawn(labels[:, :3])
    write_raster(tmp_path / "out.png", values, tmp_path, palette=colours)
    shown = np.asarray(Image.open(tmp_path / "out.png").convert("RGB"))
    assert shown.tolist() == [[[0, 0, 0], [0, 128, 0], [128, 0, 0]]]


def test_both_drive_annotators_read_as_vessels(real_data):
    _, masks = labels_of(*sorted((real_data / "DRIVE/test").glob("*_manual/01_*")))
    assert [round(mask.mean(), 2) for mask in masks] == [0.09, 0.09]


def test_colour_images_keep_their_depth_and_channel_order(tmp_path):
    rgb = np.random.default_rng(0).integers(4096, size=(3, 9, 11), dtype=np.uint16)
    last = rgb.transpose(1, 2, 0)
    cv2.imwrite(str(tmp_path / "a.png"), last[..., ::-1])
    tifffile.imwrite(tmp_path / "b.TIF", np.dstack([last, last[..., 0]]), photometric="rgb")
    tifffile.imwrite(tmp_path / "c.tif", rgb, imagej=True, metadata=dict(axes="CYX"))
    for path in find_files(tmp_path):
        assert np.array_equal(read_raster(path).pixels, rgb), path


def test_an_image_and_its_mask_are_turned_alike_by_exif(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    BINARY["white.png"].save(tmp_path / "a.jpg", exif=exif)
    assert np.array_equal(read_raster(tmp_path / "a.jpg").pixels[0] > 127, np.rot90(BOX, -1))
    assert np.array_equal(read_mask(tmp_path / "a.jpg") > 0, np.rot90(BOX, -1))


@pytest.mark.parametrize("name", ["a.nii.gz", "a.tif", "a.ome.tif"])
def test_volumes_keep_their_axes_and_spacing(tmp_path, name):
    volume, source = np.arange(210, dtype=np.int16).reshape(5, 6, 7), tmp_path / name
    affine = np.array([[-0.5, 0, 0, 9], [0, 0.25, 0, 8], [0, 0, 2, 7], [0, 0, 0, 1]])
    if name == "a.nii.gz":
        nibabel.save(nibabel.Nifti1Image(volume.T / 3, affine, dtype=np.int16), source)  # scaled
    elif name == "a.tif":
        tifffile.imwrite(
            source, volume, imagej=True, resolution=(2, 4), metadata=dict(axes="ZYX", spacing=2)
        )
    else:
        sizes = dict(PhysicalSizeZ=2, PhysicalSizeY=0.25, PhysicalSizeX=0.5)
        tifffile.imwrite(source, volume, metadata=dict(axes="ZYX", **sizes))
    raster = read_raster(source)
    assert (raster.shape, raster.spacing) == ((5, 6, 7), (2, 0.25, 0.5))
    result = tmp_path / name.replace("a.", "b.").replace(".ome", "")
    write_raster(result, volume.astype(np.uint8), source, raster.spacing)
    assert np.array_equal(read_raster(result).pixels[0], volume)
    assert read_raster(result).spacing == raster.spacing
    if name == "a.nii.gz":
        assert np.array_equal(nibabel.load(result).affine, affine)
        nibabel.save(nibabel.Nifti1Image(volume.T, np.eye(4)), result)
        with pytest.raises(InputError, match=r"oriented RAS, but .* LAS"):
            require_same_place(source, result)


def paired(images, masks):
    pairs, _ = pair_by_name(
        *(
            {Path(side, n): n for n in names.split()}
            for side, names in (("i", images), ("m", masks))
        )
    )
    return " ".join(image.name for image in pairs)


@pytest.mark.parametrize(
    ("images", "masks", "wanted"),
    [
        ("21_training 22_training 01_test", "22_manual1 01_manual1", "22_training 01_test"),
        ("Image_01L Image_01R", "Image_01R_1stHO", "Image_01R"),
        ("img1 img10 img11", "MASK_001 MASK_010", "img1 img10"),
        ("a1 a01", "a01", "a01"),
        ("liver_3_0000 liver_4_0000", "liver_4", "liver_4_0000"),
        ("scan_1 scan_2", "vessels_2", "scan_2"),
        ("left_1 right_1", "right_1_drawn", "right_1"),
        ("caf\u00e9 tea", "cafe\u0301_seg", "caf\u00e9"),
    ],
)
def test_masks_find_their_images(images, masks, wanted):
    assert paired(images, masks) == wanted


@pytest.mark.parametrize(
    ("images", "masks", "message"),
    [
        ("p1_slice4 p1_slice5", "p1_slice3", "p1_slice3 has no image"),
        ("21_training", "22_manual1", "22_manual1 has no image"),
        ("cat_1 dog_2", "dog_1_mask", "dog_1_mask has no image"),
        ("21_training 21_test", "21_manual1", "21_manual1 fits both"),
        ("Image_01L", "Image_01L_1stHO Image_01L_2ndHO", "Image_01L fits both"),
    ],
)
def test_a_doubtful_pairing_is_refused(images, masks, message):
    with pytest.raises(InputError, match=message):
        paired(images, masks)


@given(st.sets(st.tuples(st.integers(0, 120), st.integers(0, 12)), min_size=1), st.randoms())
def test_numbered_names_are_never_mispaired(numbers, random):
    some = random.sample(sorted(numbers), random.randint(1, len(numbers)))
    images, masks = (
        " ".join(f"s{a}_{b}" for a, b in numbers),
        " ".join(f"S{a:03}-{b}_gt" for a, b in some),
    )
    assert paired(images, masks) == " ".join(f"s{a}_{b}" for a, b in some)


@pytest.mark.parametrize("name", ["slice.dcm", "IM0001"])
def test_dicom_is_refused_with_a_converter(tmp_path, name):
    (tmp_path / name).write_bytes(bytes(128) + b"DICM")
    with pytest.raises(InputError, match=f"{name} is DICOM.*dcm2niix"):
        find_files(tmp_path)


@given(st.lists(st.tuples(*[st.integers(0, 400)] * 4), min_size=1, max_size=30))
def test_swc_files_read_back(tmp_path_factory, rows):
    parents = np.array([row[3] % (n + 1) - 1 for n, row in enumerate(rows)])
    lines, path = (
        CentreLines(np.array(rows)[:, :3] / 8, parents),
        tmp_path_factory.mktemp("swc") / "a.swc",
    )
    write_swc(path, lines)
    found = read_centre_lines(path, (51, 51, 51))
    assert np.array_equal(found.points, lines.points) and np.array_equal(found.parents, parents)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.swc", "# made by hand\n 7 2 1.5 2 3 1 -1\n9  2 4 5 6 1 7 \n"),
        ("a.SWC", "7\t2\t1.5\t2\t3\t1\t-1\r\n9\t2\t4\t5\t6\t1\t7\r\n"),
        ("a.csv", "path;z;y;x\n1;3;2;1,5\n1;6;5;4,0\n"),
        ("a.csv", "branch,x,y,z\nA,1.5,2,3\nA,4,5,6\n"),
        ("a.csv", "\ufeffPoints\n\nZ;Y;X;Branch\n3;2;1,5;1\n\n6;5;4;1\n"),
    ],
)
def test_centre_lines_read_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    lines = read_centre_lines(tmp_path / name, (9, 9, 9))
    assert lines.points.tolist() == [[3, 2, 1.5], [6, 5, 4]] and lines.parents.tolist() == [-1, 0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.swc", "1 2 1 2 3 1 -1\n2 2 1 2 3 1 5\n", "line 2: there is no parent point 5"),
        ("a.swc", "1 2 1 2 3 1 -1\n1 2 1 2 3 1 -1\n", "line 2: a second point 1"),
        ("a.swc", "1 2 100 2 3 1 -1\n", "line 1: .* in voxels"),
        ("a.csv", "x,y\n1,2\n", "needs a column named z"),
    ],
)
def test_faulty_centre_lines_are_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_centre_lines(tmp_path / name, (9, 9, 9))


@pytest.mark.parametrize(
    ("images", "masks"), [(".", "."), (".", "*_gt.png"), ("*.jpg", "."), ("*.jpg", "*.png")]
)
def test_images_and_masks_can_share_a_folder(tmp_path, images, masks):
    (folder := tmp_path / "plate [1]").mkdir()
    for name in ("a.jpg", "a_gt.png", "b.jpg", ".a.jpg", "notes.csv"):
        (folder / name).touch()
    pairs, found = pair_by_name(find_files(folder / images), find_files(folder / masks, True))
    assert pairs == {folder / "a.jpg": folder / "a_gt.png"} and list(found.values()) == ["a", "b"]


@pytest.mark.parametrize(
    ("shape", "options", "wanted"),
    [
        ((3, 8, 9), dict(photometric="minisblack"), (3, 8, 9)),
        ((5, 8, 9), {}, (1, 5, 8, 9)),
        ((20, 8, 9), dict(imagej=True), (1, 20, 8, 9)),  # which tifffile calls channels
        ((2, 8, 9, 3), dict(photometric="rgb"), (3, 2, 8, 9)),
    ],
)
def test_a_tiffs_pages_are_channels_or_depth(tmp_path, shape, options, wanted):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros(shape, np.uint8), **options)
    assert read_raster(tmp_path / "a.tif").pixels.shape == wanted
