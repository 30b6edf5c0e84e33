"""PseCo's box classifier: one sigmoid for each class, trained by focal loss."""

from typing import Any

from mmdet.models.roi_heads import Shared2FCBBoxHead
from mmdet.registry import MODELS
from mmengine.model import bias_init_with_prob
from torch import Tensor, nn
from torch.nn.functional import pad

from plpi_ext.engine.mmcv_ops import focal_losses


@MODELS.register_module()
class RoIFocalLoss(nn.Module):
    """Focal loss with the methods through which an mmdet box head sizes and reads its logits."""

    custom_cls_channels = custom_activation = custom_accuracy = use_sigmoid = True

    def __init__(self, gamma: float = 2.0, alpha: float = 0.25, loss_weight: float = 10.0) -> None:
        super().__init__()
        self.gamma, self.alpha, self.loss_weight = gamma, alpha, loss_weight

    def forward(
        self, logits: Tensor, labels: Tensor, weights: Tensor, avg_factor: float, **_: Any
    ) -> Tensor:
        """Sum over `logits` (R, K) with `labels` and `weights` (R,), divided by `avg_factor`."""
        losses = focal_losses(logits, labels, self.gamma, self.alpha).sum(dim=1)
        return self.loss_weight * (losses * weights).sum() / avg_factor

    def get_cls_channels(self, num_classes: int) -> int:
        return num_classes

    def get_activation(self, logits: Tensor) -> Tensor:
        """Scores (R, K + 1). mmdet's NMS drops the last column, as background."""
        return pad(logits.sigmoid(), (0, 1))

    def get_accuracy(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        predicted = pad(logits, (0, 1)).argmax(dim=1)  # background, unless a score is above 0.5
        return {"acc": 100 * (predicted == labels).float().mean()}


@MODELS.register_module()
class FocalBBoxHead(Shared2FCBBoxHead):
    """`Shared2FCBBoxHead` with `RoIFocalLoss`, and every class starting at probability `prior`."""

    def __init__(self, prior: float = 0.01, **kwargs: Any) -> None:
        kwargs["loss_cls"] = {"type": "RoIFocalLoss", **kwargs.get("loss_cls", {})}
        super().__init__(**kwargs)
        self.prior = prior

    def init_weights(self) -> None:
        super().init_weights()
        nn.init.constant_(self.fc_cls.bias, bias_init_with_prob(self.prior))
