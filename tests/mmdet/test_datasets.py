import json
import shutil

import pytest
import torch
from mmdet.registry import DATASETS

from plpi_ext.engine.config_files import load_config
from plpi_ext.errors import InputError
from plpi_ext.mmdet.expansion import expand
from plpi_ext.mmdet.metric import CocoBoxMetric


def training_sets(options):
    return DATASETS.build(
        expand(load_config("pseco_cpu", options)).train_dataloader.dataset
    ).datasets


def infos(dataset):
    return [dataset.get_data_info(index) for index in range(len(dataset))]


@pytest.fixture
def own_copy(collages, tmp_path, tiny):
    shutil.copytree(collages, tmp_path, dirs_exist_ok=True)
    return [*tiny, f"data.root={tmp_path}"]


def test_a_real_fold_parts_the_images(real_data):
    labelled, unlabelled = training_sets([f"data.root={real_data / 'coco-mini'}"])
    ids = [{info["img_id"] for info in infos(part)} for part in (labelled, unlabelled)]
    assert list(map(len, ids)) == [16, 1584] and not ids[0] & ids[1]
    assert len(labelled.metainfo["classes"]) == 80 and "instances" not in infos(unlabelled)[0]


def test_labels_follow_names_in_any_order_and_are_scored_so(collages, tmp_path):
    coco = json.loads((collages / "val.json").read_bytes())
    name_of = {category["id"]: category["name"] for category in coco["categories"]}
    names = [name_of[annotation["category_id"]] for annotation in coco["annotations"]]
    new_id = [7, 0, 42, 3, 1]
    for records, field in ((coco["categories"], "id"), (coco["annotations"], "category_id")):
        for record in records:
            record[field] = new_id[record[field]]
    path = tmp_path / "ids.json"
    path.write_text(json.dumps(coco))
    classes = ("only in training", *sorted(name_of.values()))
    dataset = DATASETS.build(
        dict(
            type="CocoBoxDataset",
            ann_file=str(path),
            data_prefix=dict(img=str(collages / "val")),
            metainfo=dict(classes=classes),
        )
    )
    assert [classes[i["bbox_label"]] for info in infos(dataset) for i in info["instances"]] == names

    metric = CocoBoxMetric(str(path))
    metric.dataset_meta = dataset.metainfo
    for info in infos(dataset)[:2]:  # a shortened validation set
        perfect = dict(
            bboxes=torch.tensor([i["bbox"] for i in info["instances"]]),
            labels=torch.tensor([i["bbox_label"] for i in info["instances"]]),
            scores=torch.ones(len(info["instances"])),
        )
        metric.process(
            {}, [dict(img_id=info["img_id"], ori_shape=(256, 256), pred_instances=perfect)]
        )
    assert metric.evaluate(2)["coco/bbox_mAP"] == 1


def test_a_bare_folder_skips_a_damaged_image(own_copy, tmp_path):
    (tmp_path / "val/0.jpg").write_text("not a picture")
    _, folder = training_sets([*own_copy, "fold=None", f"plepi.unlabelled={tmp_path / 'val'}"])
    sample = folder[0]["data_samples"]["unsup_teacher"]
    assert not sample.img_path.endswith("/0.jpg") and "hidden_truth" not in sample
    assert folder.pipeline.transforms[0].reader.skipped == {str(tmp_path / "val/0.jpg")}
    for path in (tmp_path / "val").iterdir():
        path.write_text("not a picture")
    with pytest.raises(InputError, match="none of the 4 unlabelled images can be read"):
        training_sets([*own_copy, "fold=None", f"plepi.unlabelled={tmp_path / 'val'}"])


def test_bad_images_stop_the_run_before_it_starts(own_copy, tmp_path):
    labelled, unlabelled = (infos(part)[0]["img_path"] for part in training_sets(own_copy))
    (tmp_path / unlabelled).unlink()
    with pytest.raises(InputError, match=f"{unlabelled} of .*train.json does not exist"):
        training_sets(own_copy)
    (tmp_path / labelled).write_text("not a picture")
    with pytest.raises(InputError, match=f"{labelled}: it is damaged"):
        training_sets(own_copy)
