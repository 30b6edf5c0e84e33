import pytest
import torch

from plpi_ext.core.boxes import paired_iou, sides
from plpi_ext.demo.collages import OBJECTS
from plpi_ext.evidence import Example, PrototypeEvidence, Query, build_sources
from plpi_ext.io.coco import read_coco


def examples(root, split):
    coco = read_coco(root / f"{split}.json")
    for image in coco["images"]:
        own = [part for part in coco["annotations"] if part["image_id"] == image["id"]]
        where = torch.tensor([part["bbox"] for part in own])
        where[:, 2:] += where[:, :2]
        labels = torch.tensor([part["category_id"] for part in own])
        yield Example(str(root / split / image["file_name"]), where, labels)


ON_A_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=ON_A_GPU)])
def evidence(request, collages, tmp_path_factory):
    source = PrototypeEvidence(patches=196)
    source.cache_folder = tmp_path_factory.mktemp("cache")
    source.prepare(list(OBJECTS), torch.device(request.param))
    source.fit(list(examples(collages, "train")))
    return source


def test_unseen_boxes_are_named_judged_and_mended(evidence, collages):
    unseen = list(examples(collages, "val"))
    truth, labels = (torch.cat([getattr(e, part) for e in unseen]) for part in ("boxes", "labels"))

    def asked(change):
        moved = [e.boxes + sides(e.boxes) * torch.tensor(change) for e in unseen]
        return [
            Query(e.key, e.image, where, torch.ones(len(where), 5, dtype=torch.bool), ())
            for e, where in zip(unseen, moved, strict=True)
        ]

    whole, corner = (
        torch.cat(evidence.log_likelihoods(asked(change)))
        for change in ([0] * 4, [0, 0, -0.6, -0.6])
    )
    assert torch.equal(whole.argmax(dim=1), labels) and (corner.argmax(dim=1) == 5).all()
    evidence.encoder.embed = None  # every image is cached by now
    loose = asked([0.2, -0.1, 0.15, -0.15])
    before, after = torch.cat([q.boxes for q in loose]), torch.cat(evidence.better_boxes(loose))
    assert paired_iou(after, truth).mean() > paired_iou(before, truth).mean() + 0.15


def test_auto_is_prototypes_and_clip():
    prototypes, clip = build_sources(dict(type="auto", reuse_iou=0.9, prototypes=dict(patches=9)))
    assert (prototypes.patches, clip.reuse_iou) == (9, 0.9)
