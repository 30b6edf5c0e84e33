#!/usr/bin/env bash
# Creates .venv-classic, the stack that existing projects have, and adds the plugin to it.
set -euo pipefail
cd "$(dirname "$0")/.."

conda=$(command -v micromamba || command -v mamba || command -v conda)
if [ ! -x .venv-classic/bin/python ]; then
  "$conda" create --yes --quiet --prefix "$PWD/.venv-classic" --override-channels \
    --channel conda-forge python=3.10 pip 'pytorch=2.1.*=cpu*' 'torchvision=*=cpu*' \
    'detectron2=0.6=cpu*' 'mmcv=2.1.0=cpu*' 'numpy<2' 'setuptools<80'
fi

pip=(.venv-classic/bin/python -m pip --quiet)
"${pip[@]}" install mmdet==3.3.0 mmsegmentation==1.2.2 ftfy regex 'opencv-python-headless<4.11' 'numpy<2' \
  pytest pytest-xdist hypothesis
installed() { .venv-classic/bin/python -m pip list --format=freeze --exclude plpi_ext | sort; }
before=$(installed)
"${pip[@]}" install --editable '.[seg]'
replaced=$(comm -23 <(echo "$before") <(installed))
if [ -n "$replaced" ]; then
  echo "installing the plugin replaced: $replaced" >&2
  exit 1
fi
