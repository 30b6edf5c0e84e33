# Detectron2's own RetinaNet as a LazyConfig, with PLePI.
from detectron2.model_zoo import get_config

_stock = get_config("COCO-Detection/retinanet_R_50_FPN_1x.py")
model, dataloader, train = _stock.model, _stock.dataloader, _stock.train
optimizer, lr_multiplier = _stock.optimizer, _stock.lr_multiplier

plepi = dict(unlabelled="datasets/coco/unlabeled2017", evidence=dict(type="auto"))
