#!/usr/bin/env bash
# Creates .venv with the default stack. Nothing is compiled.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ ! -x .venv/bin/python ]; then
  conda=$(command -v micromamba || command -v mamba || command -v conda || true)
  if [ -n "$conda" ]; then
    torch='pytorch=2.10.*=cpu*'
    if nvidia-smi >/dev/null 2>&1; then torch='pytorch=2.10.*=cuda*'; fi
    "$conda" create --yes --quiet --prefix "$PWD/.venv" --override-channels --channel conda-forge \
      python=3.12 pip "$torch" 'torchvision=0.25.*' detectron2=0.6
  else
    python3 -m venv .venv
  fi
fi

pip=(.venv/bin/python -m pip --quiet)
"${pip[@]}" install --editable '.[mmdet,mmseg,iss,demo,dev]'

# mmcv asks for the OpenCV that needs libGL, which servers lack. Both builds share one folder.
if ! .venv/bin/python -c 'import cv2' 2>/dev/null; then
  version=$(.venv/bin/python -c 'import importlib.metadata as m; print(m.version("opencv-python"))')
  "${pip[@]}" install --force-reinstall --no-deps "opencv-python-headless==$version"
fi
