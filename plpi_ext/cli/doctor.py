"""`plpi doctor`. Each check runs in a process of its own, since a broken package can crash one."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec

from plpi_ext.cli.extras import EXTRAS, how_to_install

PACKAGES = ("torch", "torchvision", "mmengine", "mmcv", "mmdet", "mmseg", "detectron2", "open_clip")
FORKS = dict(mmengine="mmengine", mmcv="mmcv", mmdet="mmdetection", mmsegmentation="mmsegmentation")
# What an error's last line says, and the command that mends it.
CURES = {
    "libGL": "pip install --force-reinstall --no-deps opencv-python-headless",
    "'cv2'": "pip install opencv-python-headless",
    "pkg_resources": "pip install 'setuptools<80'",
    "torchvision::": "pip install --force-reinstall torch torchvision",
    "NumPy": "pip install 'numpy<2'",
    "Numpy": "pip install 'numpy<2'",
    "MMCV==": "conda install -c conda-forge mmcv=2.1.0",
    "'ftfy'": "pip install ftfy regex",
    "undefined symbol": "reinstall that package, in a build for this torch",
}
TENSORS = """
import cv2, torch, torchvision
from plpi_ext.core.precision import compute_dtype
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
box = torch.ones(1, 4, device=device)
torchvision.ops.nms(box, box[:, 0], 0.5).cpu().numpy()
print(f"on {device}, in {compute_dtype('auto', device)}")
"""
MMDET = """
import plpi_ext.mmdet, mmcv._ext
compiled = hasattr(mmcv._ext, "__file__")
print("with mmcv's compiled ops" if compiled else "with mmcv's NMS, RoIAlign and focal loss alone")
"""


@dataclass(frozen=True)
class Check:
    title: str
    extras: str
    code: str


CHECKS = (
    Check("PyTorch", "", TENSORS),
    Check("Evidence", "", "import open_clip, timm, plpi_ext.teaching.rules"),
    Check("MMDetection, plpi detect", "mmdet", MMDET),
    Check("Detectron2", "d2", "import plpi_ext.d2"),
    Check("MMSegmentation, plpi segment", "mmseg seg", "import plpi_ext.segment.training"),
    Check("plpi iss", "mmdet iss", "import plpi_ext.iss.run"),
)


def _verdict(check: Check) -> tuple[bool, str]:
    """Whether something is broken, and what to say. A part that is absent is not broken."""
    for extra in check.extras.split():
        if missing := [module for module in EXTRAS[extra] if not find_spec(module)]:
            return False, f"needs {missing[0]}; {how_to_install(extra)}"
    done = subprocess.run([sys.executable, "-c", check.code], capture_output=True, text=True)
    if not done.returncode:
        return False, " ".join(["works", *done.stdout.splitlines()[-1:]])
    cause = (done.stderr.strip().splitlines() or [f"it crashed with code {done.returncode}"])[-1]
    cure = next((cure for sign, cure in CURES.items() if sign in cause), "pip check")
    return True, f"BROKEN: {cause}\n  To mend it: {cure}"


def examine() -> None:
    """Print the findings, and exit with 1 if a part that is installed does not work."""
    owners = metadata.packages_distributions()
    print(f"Python {sys.version.split()[0]}, in {sys.prefix}")
    for module in PACKAGES:
        versions = [
            f"{name} {metadata.version(name)}" for name in sorted({*owners.get(module, ())})
        ]
        unlisted = "installed" if find_spec(module) else "not installed"
        print(f"  {module}: {', '.join(versions) or unlisted}")
    installed = {name.replace("_", "-") for names in owners.values() for name in names}
    doubled = [name for name, fork in FORKS.items() if {name, f"onedl-{fork}"} <= installed]
    for name in doubled:
        both = f"{name} onedl-{FORKS[name]}"
        print(f"BROKEN: two packages share the files of {name}")
        print(f"  To mend it: pip uninstall {both}, and install one again")
    with ThreadPoolExecutor(2) as pool:
        verdicts = list(pool.map(_verdict, CHECKS))
    for check, (_, said) in zip(CHECKS, verdicts, strict=True):
        print(f"{check.title}: {said}")
    if doubled or any(broken for broken, _ in verdicts):
        sys.exit(1)
