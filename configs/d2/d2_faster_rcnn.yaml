# Detectron2's Faster R-CNN R50-FPN with a teacher, on 1% of COCO.
VERSION: 2
MODEL:
  WEIGHTS: hf://timm/resnet50.tv_in1k
  PIXEL_MEAN: [123.675, 116.28, 103.53]
  PIXEL_STD: [58.395, 57.12, 57.375]
  BACKBONE: {NAME: build_resnet_fpn_backbone}
  RESNETS: {STRIDE_IN_1X1: False, OUT_FEATURES: [res2, res3, res4, res5]}
  FPN: {IN_FEATURES: [res2, res3, res4, res5]}
  ANCHOR_GENERATOR: {SIZES: [[32], [64], [128], [256], [512]]}
  RPN:
    IN_FEATURES: [p2, p3, p4, p5, p6]
    PRE_NMS_TOPK_TRAIN: 2000
    PRE_NMS_TOPK_TEST: 1000
    POST_NMS_TOPK_TRAIN: 1000
  ROI_HEADS: {NAME: StandardROIHeads, IN_FEATURES: [p2, p3, p4, p5]}
  ROI_BOX_HEAD: {NAME: FastRCNNConvFCHead, NUM_FC: 2, POOLER_RESOLUTION: 7}
INPUT: {FORMAT: RGB, MIN_SIZE_TRAIN: [500, 800], MIN_SIZE_TRAIN_SAMPLING: range}
SOLVER: {IMS_PER_BATCH: 16, BASE_LR: 0.01, STEPS: [60000], MAX_ITER: 90000, AMP: {ENABLED: True}}
TEST: {EVAL_PERIOD: 5000}
SEED: 0
PLEPI:
  DATA:
    ROOT: data/coco
    TRAIN_ANNOTATIONS: annotations/instances_train2017.json
    TRAIN_IMAGES: train2017
    VAL_ANNOTATIONS: annotations/instances_val2017.json
    VAL_IMAGES: val2017
  FOLD: {PERCENT: 1, SEED: 1}
