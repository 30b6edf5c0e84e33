from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from plpi_ext.errors import InputError
from plpi_ext.io.box_labels import read_labels
from plpi_ext.io.coco import read_coco

VOC = """<annotation><filename>other.jpg</filename>
<size><width>200</width><height>100</height></size>
<object><name>élan</name><part><name>leg</name></part>
<bndbox><xmin>51</xmin><ymin>41</ymin><xmax>150</xmax><ymax>60</ymax></bndbox>
</object></annotation>"""
WANTED = [("Día 1.PNG", "élan", [50, 40, 100, 20])]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for name in ("Día 1.PNG", "twin.jpg", "twin.png"):
        Image.new("RGB", (200, 100)).save(folder / name)
    return folder


def read(folder, photos, files):
    labels = folder / "set/labels"
    labels.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (labels / name).write_bytes(content.encode() if isinstance(content, str) else content)
    coco = read_labels(labels, photos)
    images = {image["id"]: image["file_name"] for image in coco["images"]}
    names = {category["id"]: category["name"] for category in coco["categories"]}
    return [
        (images[a["image_id"]], names[a["category_id"]], a["bbox"]) for a in coco["annotations"]
    ]


@pytest.mark.parametrize(
    "content",
    [
        VOC,
        f'\n<?xml version="1.0" encoding="UTF-16"?>{VOC}'.encode("utf-16"),
        VOC.replace("<annotation>", '<annotation xmlns="urn:x">').replace("xmin", "XMIN"),
        VOC.replace(">200<", ">0<").replace(">51<", "> 51,0 <").replace("élan", " élan\n"),
    ],
)
def test_voc_as_tools_write_it(tmp_path, photos, content):
    assert read(tmp_path, photos, {"día 1.XML": content}) == WANTED


@pytest.mark.parametrize(
    "line",
    [
        "1 0.5 0.5 0.5 0.2",
        "\ufeff\r\n# boxes\r\n1.0\t.5\t.5\t5e-1\t.2\t0.93\r\n\r\n",
        "1,0.5,0.5,0.5,0.2",
        "1, 0.5, 0.5, 0.5, 0.2",
        "1 0,5 0,5 0,5 0,2",
        "1;0,5;0,5;0,5;0,2",
        "1 0.25 0.4 0.75 0.5 0.3 0.6",
    ],
)
@pytest.mark.parametrize(
    "names", [{"classes.txt": "no\r\nélan\r\n"}, {"../data.yaml": "names: {0: no, 1: élan}"}]
)
def test_yolo_as_people_save_it(tmp_path, photos, line, names):
    assert read(tmp_path, photos, {"Día 1.txt": line, "README.txt": "Hi", **names}) == WANTED


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"Día 1.txt": "\n0 100 50 20 20"}, "1.txt, line 2: .* shares of the image"),
        ({"Día 1.txt": "0 0.5 0.5"}, "has 3 values"),
        ({"Día 1.txt": "2 .5 .5 .1 .1", "classes.txt": "a\nb"}, "class is 2, not .* 0 to 1"),
        ({"Día 1.txt": "0 .5 nan .1 .1"}, "'nan', which is not a number"),
        ({"Día 1.txt": "", "a.yaml": "{names: [a], kpt_shape: [1, 2]}"}, "key points"),
        ({"lost.txt": "0 .5 .5 .1 .1"}, "lost.txt has no image"),
        ({"twin.txt": "0 .5 .5 .1 .1"}, "twin.txt fits both"),
        ({"Día 1.xml": VOC[:99]}, "1.xml is not valid XML"),
        ({"Día 1.xml": VOC.replace("ymax", "y")}, "1.xml: the ymax of a box"),
        ({"Día 1.xml": VOC, "b.xml": VOC.replace("other", "Día 1")}, "1.PNG more than once"),
        ({}, "holds no box"),
    ],
)
def test_faults_are_named(tmp_path, photos, files, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, photos, files)


@given(
    st.sampled_from(["xml", "txt"]), st.integers(0, 260), st.integers(0, 9), st.binary(max_size=4)
)
def test_damaged_files_give_sound_boxes_or_a_clear_error(
    tmp_path_factory, photos, kind, start, length, junk
):
    clean = (VOC if kind == "xml" else "1 0.5 0.5 0.5 0.2\n" * 14).encode()
    files = {f"Día 1.{kind}": clean[:start] + junk + clean[start + length :]}
    with suppress(InputError):
        for _, name, (x, y, width, height) in read(tmp_path_factory.mktemp("fuzz"), photos, files):
            assert name and min(x, y) >= 0 and min(width, height) > 0


def test_bccds_own_files_hold_the_boxes_of_its_coco_copy(real_data):
    root = real_data / "bccd"
    voc = read_labels(root / "ImageSets/Main/train.txt", root / "JPEGImages")
    coco = read_coco(root / "coco/instances_train.json")
    assert len(voc["images"]) == len(coco["images"]) == 205
    assert len(voc["annotations"]) == len(coco["annotations"])
    assert [category["name"] for category in voc["categories"]] == ["Platelets", "RBC", "WBC"]
