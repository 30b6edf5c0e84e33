"""`plpi segment demo`: two clear images have masks, and murkier ones are to be segmented."""

from pathlib import Path

from plpi_ext.demo.vessels import write_vessels
from plpi_ext.segment.training import train_files


def run_segmentation_demo(out: str, iters: int) -> None:
    folder = Path(out, f"{iters}_steps")
    data = folder / "data"
    write_vessels(data, "labelled", 2, seed=0)
    write_vessels(data, "unlabelled", 12, seed=1, murk=1)
    write_vessels(data, "val", 6, seed=2, murk=1)
    scores = {
        method: train_files(
            images=str(data / "labelled/images"),
            masks=str(data / "labelled/masks"),
            unlabelled=str(data / "unlabelled/images"),
            val_images=str(data / "val/images"),
            val_masks=str(data / "val/masks"),
            out=folder / method,
            method=method,
            iters=iters,
            resume=True,
        )["dice"]
        for method in ("supervised", "pu")
    }
    print("\nForeground Dice on made-up images:")
    for method, dice in scores.items():
        print(f"  {method:<11} {dice:.3f}")
