# Detectron2's Faster R-CNN with evidence, sized for minutes on two cores.
_BASE_: d2_faster_rcnn_cpu.yaml
PLEPI:
  EVIDENCE: {TYPE: auto}
