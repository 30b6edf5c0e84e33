import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plpi_ext.errors import InputError
from plpi_ext.io.coco import read_coco
from plpi_ext.io.folds import labelled_indices

CLEAN = dict(
    images=[dict(id=0, file_name="x/a.jpg", width=8, height=6)],
    categories=[dict(id=7, name="zèbre")],
    annotations=[dict(id=0, image_id=0, category_id=7, bbox=[1, 1, 2, 3])],
)
FIELDS = [(section, field) for section, records in CLEAN.items() for field in records[0]]


def read(folder, content, encoding="utf-8"):
    path = folder / f"{len(list(folder.iterdir()))}.json"
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    path.write_text(text, encoding)
    return read_coco(path)


def changed(section, **fields):
    content = copy.deepcopy(CLEAN)
    content[section][0].update(fields)
    return content


def test_missing_fields_are_filled_and_id_zero_is_avoided(tmp_path):
    assert read(tmp_path, CLEAN)["annotations"] == [
        dict(id=1, image_id=0, category_id=7, bbox=[1, 1, 2, 3], area=6, iscrowd=0)
    ]


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN, "utf-16"),
        (changed("categories", name=" ze\u0300bre"), "utf-8"),
        (changed("images", file_name="x\\a.jpg", width="8", id=0.0), "utf-8"),
        (changed("annotations", category_id="7", bbox=["1", "1", "2.0", "3"]), "utf-8"),
    ],
)
def test_files_as_other_tools_save_them(tmp_path, content, encoding):
    assert read(tmp_path, content, encoding) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"images": [', "not valid JSON.*line 1"),
        ([], "not a COCO file"),
        (changed("categories", name=None), "name is empty"),
        ({"images": []}, "no list of categories"),
        (CLEAN | dict(images=CLEAN["images"] * 2), "image id 0 appears 2 times"),
        (changed("annotations", category_id=8), r"annotations\[0\] has unknown category_id 8"),
        (changed("annotations", bbox=[5, 5, -1, 2]), "x, y, width, height"),
        (changed("annotations", bbox="1234"), "x, y, width, height"),
        (changed("annotations", bbox=[5, 5, float("nan"), 2]), "x, y, width, height"),
    ],
)
def test_broken_files_are_named(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"0\.json.*{message}"):
        read(tmp_path, content)


scalars = st.none() | st.integers() | st.floats() | st.text(st.characters(codec="utf-8"))


@given(st.sampled_from(FIELDS), scalars | st.lists(scalars, max_size=5))
def test_any_value_gives_a_sound_file_or_a_clear_error(tmp_path_factory, where, value):
    try:
        coco = read(tmp_path_factory.mktemp("coco"), changed(where[0], **{where[1]: value}))
    except InputError as error:
        assert where[0] in str(error) or "unknown" in str(error)
    else:
        (annotation,) = coco["annotations"]
        assert annotation["image_id"] == coco["images"][0]["id"] and len(annotation["bbox"]) == 4


def test_folds_are_exact_distinct_and_fixed():
    folds = [frozenset(labelled_indices(118287, 1, seed)) for seed in range(1, 6)]
    assert [len(fold) for fold in folds] == [1182] * 5 and len(set(folds)) == 5
    assert len(labelled_indices(100, 29, 1)) == 29
    assert labelled_indices(10, 30, 1) == {2, 9, 6}


@pytest.mark.parametrize("percent", [0, 1, 101])
def test_impossible_folds(percent):
    with pytest.raises(InputError, match=r"fold\.percent"):
        labelled_indices(50, percent, 1)
