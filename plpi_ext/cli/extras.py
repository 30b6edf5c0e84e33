"""The optional parts: the modules that each needs, and how to get them."""

EXTRAS = {
    "mmdet": ["mmdet"],
    "d2": ["detectron2", "cv2"],
    "iss": ["natsort", "nd2", "pandas", "tifffile"],
    "mmseg": ["mmseg"],
    "seg": ["nibabel", "pandas", "skimage", "tifffile"],
}


def how_to_install(extra: str) -> str:
    if extra == "d2":  # it is not on PyPI
        return "run: conda install -c conda-forge detectron2 opencv"
    return f"install plpi_ext with its [{extra}] extra: pip install '.[{extra}]' in its folder"
