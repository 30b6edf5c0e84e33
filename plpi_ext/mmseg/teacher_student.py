"""A segmentor and its EMA teacher, which makes the pseudo-labels and the predictions."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from mmengine.model import BaseModel
from mmseg.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from plpi_ext.core.dice import pixel_losses
from plpi_ext.core.pixel_classes import FULL_HEAT, soft_targets
from plpi_ext.core.precision import autocast_forward
from plpi_ext.core.tiling import Tile, Windows
from plpi_ext.errors import InputError
from plpi_ext.mmseg.cases import Case
from plpi_ext.mmseg.task import Task, View
from plpi_ext.settings import build_checked
from plpi_ext.teaching.hook_driven import HookDriven


def _with_background(foreground: Tensor, axis: int) -> Tensor:
    """A sigmoid head has one output, which is a softmax against zero."""
    if foreground.shape[axis] > 1:
        return foreground
    return torch.cat([torch.zeros_like(foreground), foreground], axis)


@MODELS.register_module()
class SegTeacherStudent(HookDriven, BaseModel):
    """Trains and predicts as its stock `segmentor` does."""

    heatmap = False

    def __init__(self, segmentor: Mapping[str, Any], windows: Mapping[str, Any]) -> None:
        with warnings.catch_warnings():  # advice that mmseg gives on its own defaults
            warnings.filterwarnings("ignore", ".*(avg_non_ignore|For binary segm|build_loss)")
            student, teacher = MODELS.build(segmentor), MODELS.build(segmentor)
        super().__init__(student.data_preprocessor)
        self.student, self.teacher = student, teacher.requires_grad_(False)
        self.windows = build_checked(Windows, windows)

    def use_precision(self, dtype: torch.dtype) -> None:
        """Run the layers in `dtype`. Logits and losses stay in float32."""
        for segmentor in (self.student, self.teacher):
            for name in ("backbone", "neck", "decode_head", "auxiliary_head"):
                part = getattr(segmentor, name, [])
                for module in part if isinstance(part, (nn.ModuleList, list)) else [part]:
                    autocast_forward(module, dtype, float32_output=name.endswith("head"))

    def forward(self, inputs: Tensor, data_samples: Any = None, mode: str = "tensor") -> Any:
        return (self.student if mode == "loss" else self.teacher)(inputs, data_samples, mode)

    def _last_layer(self) -> Any:
        head = self.teacher.decode_head
        return getattr(head[-1] if isinstance(head, nn.ModuleList) else head, "conv_seg", None)

    def classifier(self) -> Tensor:
        """The weights (K, F) of the teacher's last layer."""
        return _with_background(self._last_layer().weight.detach().flatten(1), 0)

    def _run_teacher(self, window: Tensor) -> None:
        self.teacher.encode_decode(window, [dict(img_shape=window.shape[2:])])

    def _maps(self, window: Tensor, features: bool) -> list[Tensor]:
        """What leaves and what enters the classifier, whatever the head does around it."""
        seen: list[Tensor] = []
        if isinstance(layer := self._last_layer(), (nn.Conv2d, nn.Conv3d)):
            with layer.register_forward_hook(lambda _, given, made: seen.extend([made, *given])):
                self._run_teacher(window)
        if not seen:
            raise InputError(
                f"{type(self.teacher.decode_head).__name__} does not classify pixels with "
                "conv_seg, so PU learning has no features to read"
            )
        return [_with_background(seen[-2].float(), 1), seen[-1]][: 1 + features]

    def require_features(self, view: View) -> None:
        corner = view.image[(slice(None), *[slice(64)] * len(view.shape))]
        next(self.tiles(View(corner, tuple(corner.shape[1:]))))

    @torch.no_grad()
    def tiles(self, view: View, features: bool = False) -> Iterator[Tile]:
        self.teacher.eval()
        network = partial(self._maps, features=features)
        yield from self.windows.tiles(network, view.image, view.shape, self.teacher_updates.device)


@MODELS.register_module()
class PatchTeacherStudent(SegTeacherStudent):
    """Trains on `PatchBatches`, in 2D or 3D, and predicts whole files.

    Args:
        dice_weight: Of the Dice loss, beside cross-entropy.
        foreground_bias: Added to the teacher's logits of foreground classes. A network that has
            seen few images finds too little in new ones.
        prediction_bias: Added on top, but not for pseudo-labels. Those miss faint foreground, and
            a network that has learnt from them finds less still.
    """

    def __init__(
        self,
        segmentor: Mapping[str, Any],
        windows: Mapping[str, Any],
        task: dict[str, Any],
        dice_weight: float = 1.0,
        foreground_bias: float = 0.4,
        prediction_bias: float = 0.0,
    ) -> None:
        super().__init__(segmentor, windows)
        self.task = Task.from_dict(task)
        self.heatmap = self.task.classes is None
        self.dice_weight, self.foreground_bias = dice_weight, 0 if self.heatmap else foreground_bias
        self.prediction_bias = prediction_bias
        layout = torch.channels_last if self.task.dims == 2 else torch.channels_last_3d
        for half in (self.student, self.teacher):
            half.backbone.to(memory_format=layout)

    def init_weights(self) -> None:
        super().init_weights()
        if self.heatmap:  # start cold, or no pixel is confident background for a long time
            nn.init.constant_(self.student.decode_head.conv_seg.bias[0], 4)

    def forward(self, inputs: Tensor, data_samples: Any = None, mode: str = "loss") -> Any:
        """The losses of patches (B, C, *S) with the labels `data_samples` (B, *S)."""
        logits = self.student(inputs, mode="tensor").contiguous()
        if logits.shape[2:] != inputs.shape[2:]:
            logits = functional.interpolate(logits, inputs.shape[2:], mode="bilinear")
        targets = soft_targets(data_samples, logits.shape[1], self.heatmap)
        return pixel_losses(logits, targets, self.dice_weight)

    def _run_teacher(self, window: Tensor) -> None:
        self.teacher(window, mode="tensor")

    def _maps(self, window: Tensor, features: bool) -> list[Tensor]:
        maps = super()._maps(window, features)
        maps[0][:, 1:] += self.foreground_bias
        return maps

    def predict(self, view: View) -> Tensor:
        """Class numbers or heat (*S), at the file's own size."""
        labels = torch.empty(view.shape, dtype=torch.uint8)
        for tile in self.tiles(view):
            logits = tile.logits()
            logits[1:] += self.prediction_bias
            if self.heatmap:
                labels[tile.box] = (FULL_HEAT * (logits[1] - logits[0]).sigmoid()).round().cpu()
            else:
                labels[tile.box] = logits.max(0).indices.cpu()
        return labels

    def val_step(self, cases: Sequence[Case]) -> list[dict[str, Any]]:
        """Samples laid out as mmseg's metrics read them."""
        return [
            dict(pred_sem_seg=dict(data=self.predict(view)), gt_sem_seg=dict(data=truth), case=case)
            for case in cases
            for view, truth in [self.task.labelled_view(case)]
        ]

    test_step = val_step
