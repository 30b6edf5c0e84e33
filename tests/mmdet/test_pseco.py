import copy
import math

import pytest
import torch
from helpers import boxes
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.runner import Runner
from mmengine.structures import InstanceData

from plpi_ext.core.lessons import in_view
from plpi_ext.core.pseudo_labels import BoxPseudoLabeller
from plpi_ext.engine.config_files import load_config
from plpi_ext.errors import InputError
from plpi_ext.mmdet.expansion import expand
from plpi_ext.mmdet.fast_layers import use_precision
from plpi_ext.mmdet.focal_head import RoIFocalLoss
from plpi_ext.mmdet.half_scale import half_scale_features
from plpi_ext.mmdet.teacher_output import TeacherOutput, run_teacher

REGRESS = "plepi.method.regress_pseudo_boxes=True"
SURE = "plepi.labeller.confident=0.002"


@pytest.fixture
def build(tiny_semi):
    def model_and_batch(*options):
        cfg = expand(load_config("pseco_cpu", [*tiny_semi, REGRESS, *options]))
        model = MODELS.build(cfg.model)
        model.init_weights()
        model.teacher.load_state_dict(model.student.state_dict())
        batch = next(iter(Runner.build_dataloader(cfg.train_dataloader, seed=0)))
        return model.train(), model.data_preprocessor(batch, training=True)

    return model_and_batch


def losses(model, batch):
    torch.manual_seed(0)
    return model.parse_losses(model(**copy.deepcopy(batch), mode="loss"))[1]


def test_focal_loss_with_worked_numbers():
    loss, logits = RoIFocalLoss(), torch.zeros(2, 3)
    # At p = 0.5 each term is alpha * 0.25 * ln 2. There is one positive and five negatives.
    expected = 10 * (0.25 + 5 * 0.75) * 0.25 * math.log(2) / 2
    assert loss(logits, torch.tensor([1, 3]), torch.ones(2), 2).item() == pytest.approx(expected)
    assert loss.get_activation(logits).tolist() == [[0.5, 0.5, 0.5, 0]] * 2


def test_the_teacher_finds_what_the_stock_detector_predicts(build):
    model, batch = build("model.test_cfg.rcnn.score_thr=0.01")
    assert model.teacher.roi_head.bbox_head.fc_cls.bias.sigmoid().tolist() == pytest.approx(
        [0.01] * 5
    )
    assert model.student.training and not model.teacher.training
    images, samples = batch["inputs"]["unsup_teacher"], batch["data_samples"]["unsup_teacher"]
    output = run_teacher(model.teacher, model.teacher.extract_feat(images), samples, 0.01)[1]
    stock = model.teacher.predict(images, samples, rescale=False)[1].pred_instances
    assert len(stock) and torch.equal(output.boxes, stock.bboxes)
    assert torch.equal(output.scores.gather(1, output.labels[:, None])[:, 0], stock.scores)


def test_the_half_scale_view_matches_an_fpn_that_starts_at_p2(build):
    model, _ = build()
    images = torch.randn(1, 3, 96, 160)
    half = half_scale_features(model.student, model.finer_level, images)
    assert [level.shape for level in half] == [x.shape for x in model.student.extract_feat(images)]

    settings = dict(in_channels=[64, 128, 256, 512], out_channels=64, add_extra_convs="on_input")
    whole = MODELS.build(dict(type="FPN", num_outs=6, **settings))
    neck, finer = model.student.neck, model.finer_level
    whole.lateral_convs = torch.nn.ModuleList([finer.lateral, *neck.lateral_convs])
    whole.fpn_convs = torch.nn.ModuleList([finer.output, *neck.fpn_convs])
    torch.testing.assert_close(half, whole(model.student.backbone(images[..., ::2, ::2]))[:5])


def worked_targets(model):
    """One confident and one mediocre box, in a strong view twice the weak one's size."""
    proposals = boxes([0, 0, 10, 3], [0, 0, 10, 9], [30, 0, 40, 10], [60, 0, 70, 10])
    predicted = boxes([0, 0, 10, 10], [0, 0, 10, 2], [30, 0, 40, 10], [60, 0, 70, 10])
    scores = torch.tensor([0.9, 0.1, 0.4, 0.0])[:, None] * torch.eye(5)[1]
    output = TeacherOutput(proposals, scores, predicted, predicted, scores, torch.ones(4).long())
    pseudo = BoxPseudoLabeller().propose(output.boxes, output.scores, output.labels)
    weak, strong = (
        DetDataSample(
            metainfo=dict(img_shape=(200, 200), homography_matrix=torch.tensor([z, z, 1]).diag())
        )
        for z in (1, 2)
    )
    taught, labels = in_view(pseudo, strong.homography_matrix, strong.img_shape)
    strong.gt_instances = InstanceData(bboxes=taught, labels=labels)
    return strong.gt_instances, model.sample_proposals(output, weak, strong)


@pytest.mark.parametrize(
    ("option", "positives", "negatives"),
    [
        ("guided_assignment=True", [0], [1, 2, 3]),
        ("guided_assignment=False", [1], [0, 2, 3]),
    ],
)
def test_which_proposals_are_trained_on(build, option, positives, negatives):
    targets, sampled = worked_targets(build(f"plepi.method.{option}")[0])
    assert targets.bboxes.tolist() == [[0, 0, 20, 20]] and sampled.pos_gt_labels.tolist() == [1]
    assert (sampled.pos_inds.tolist(), sampled.neg_inds.tolist()) == (positives, negatives)


def test_regression_loss_with_worked_numbers(build):
    model, _ = build()
    torch.nn.init.zeros_(model.student.roi_head.bbox_head.fc_reg.weight)
    sampled = [worked_targets(model)[1]]
    views = [model.student.extract_feat(torch.randn(1, 3, 224, 224))]
    # Zero deltas predict the proposal, 20 x 6, for a box of 20 x 20. Four RoIs are sampled.
    plain = ((10 - 3) / 6 / 0.1 + math.log(20 / 6) / 0.2) / 4
    assert model.roi_losses(views, sampled, True)[0]["loss_bbox"].item() == pytest.approx(
        0.3 * plain
    )
    model.consistency_voting = False
    assert model.roi_losses(views, sampled, True)[0]["loss_bbox"].item() == pytest.approx(plain)
    assert model.roi_losses(views, sampled, False)[0]["loss_bbox"] == 0


def test_the_ramp_scales_the_eight_unlabelled_terms(build):
    model, batch = build(SURE)
    full = losses(model, batch)
    assert len(full) == 1 + 4 + 8
    for ramp in (0.25, 0):
        model.unlabelled_ramp = ramp
        for name, value in list(losses(model, batch).items())[1:]:
            torch.testing.assert_close(value, full[name] * (1 if name[:3] == "sup" else ramp))
            assert full[name] > 0 or name == "sup_loss_bbox"


@pytest.mark.parametrize(
    ("options", "terms"),
    [
        ([SURE, "plepi.method.half_scale_view=False"], 8),
        ([SURE, "model.roi_head.bbox_head.type=Shared2FCBBoxHead"], 12),
        ([SURE, "model.roi_head.bbox_head.reg_class_agnostic=False"], 12),
        ([SURE, "plepi.strong_view=[]"], 12),
        ([SURE, "plepi.strong_view.0.transforms.1.max_shift=50"], 12),  # boxes leave the view
        ([], 12),  # no pseudo-box
        (["model.train_cfg.rpn_proposal.min_bbox_size=9999"], 12),  # no proposal
    ],
)
def test_losses_are_finite_and_complete(build, options, terms):
    model, batch = build(*options)
    values = losses(model, batch)
    values["loss"].backward()
    assert len(values) == 1 + terms and values["loss"].isfinite()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)


def test_hidden_truth_never_reaches_a_loss(build):
    model, batch = build(SURE)
    with_truth = losses(model, batch)
    assert len(model.last_labelled[0].truth[0])
    for sample in batch["data_samples"]["unsup_teacher"]:
        sample.pop("hidden_truth")
    assert losses(model, batch) == with_truth
    assert not any(len(s.gt_instances) for s in batch["data_samples"]["unsup_student"])


@pytest.mark.parametrize("aligned", [True, False])
def test_roi_pooling_is_mmdets_and_is_not_misled_by_channels_last(build, aligned):
    model, _ = build(f"model.roi_head.bbox_roi_extractor.roi_layer.aligned={aligned}")
    images = torch.randn(2, 3, 160, 192)
    rois = torch.tensor([[0.0, 5, 9, 60, 70], [1, 2, 3, 180, 150], [1, 90, 20, 99, 140]])
    extractor, layouts = model.student.roi_head.bbox_roi_extractor, []
    expected = extractor(model.student.extract_feat(images)[:4], rois)
    use_precision(model, torch.float32)
    extractor.roi_layers[0].register_forward_pre_hook(
        lambda _, inputs: layouts.append(inputs[0].is_contiguous())
    )
    pooled = extractor(model.student.extract_feat(images)[:4], rois)
    torch.testing.assert_close(pooled, expected, atol=1e-4, rtol=1e-3)
    assert layouts == ([] if aligned else [True])  # mmcv's layer is left only the unusual case


def test_a_pyramid_without_a_finer_level_is_refused(build):
    with pytest.raises(InputError, match="half_scale_view=False"):
        build("model.neck.start_level=0")


def test_views_that_take_turns_average_the_losses_of_both(build):
    model, batch = build(SURE, "plepi.method.consistency_voting=False")
    assert not model.take_turns  # there is no calibrated evidence
    both, turns, model.take_turns = losses(model, batch), [], True
    for model.step in (0, 1):
        turns.append(losses(model, batch))
    assert turns[0]["half_loss_cls"] == 0 == turns[1]["unsup_loss_cls"]
    for name in ("unsup_loss_cls", "half_loss_cls", "half_loss_bbox", "sup_loss_cls"):
        torch.testing.assert_close((turns[0][name] + turns[1][name]) / 2, both[name])
