import os
from importlib.util import find_spec

if not find_spec("detectron2") and not os.environ.get("CI"):  # without conda there is none
    collect_ignore_glob = ["*"]
