# The same, with its pseudo-labels settled by CLIP and DINOv2.
_BASE_: d2_faster_rcnn.yaml
PLEPI:
  EVIDENCE: {TYPE: auto}
