"""The paper's ablation on a simulated screen with the paper's codebook, beside starfish.

Models are trained, and starfish is tuned with the truth, on one site. All are scored on another.
"""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.iss.starfish_runs import only, starfish_reads
from benchmarks.runs import DATA, OUT, print_table, saved_result
from plpi_ext.io.codebooks import make_codebook, read_counts, read_entries
from plpi_ext.iss.cells import cells_under
from plpi_ext.iss.metrics import r_squared
from plpi_ext.iss.run import decode_files
from plpi_ext.iss.simulator import Conditions, SimulatedSite
from plpi_ext.iss.truth import score_against_truth, write_screen

CYCLES, BRIGHTNESS = 9, 60
FOLDER = OUT / f"iss-simulated-{BRIGHTNESS}"
STAGES = {"iss_burn_in": "burn-in only", "iss_location": "with location", "iss_plepi": "with both"}
DEPARTURES = {
    "no overlay": "model.overlay=0",
    "single cycles": "model.detector.roi_head.context=False",
}


class Screen:
    """One site as files. The barcodes and their abundance are the paper's."""

    def __init__(self, folder: Path, size: int, seed: int) -> None:
        tables, letters = DATA / "iss-paper-tables", range(CYCLES)
        book = make_codebook(read_entries(tables / "Codebook.csv"), letters, tables)
        self.barcodes = [barcode for barcode in book.barcodes if barcode not in book.decoys]
        counts = read_counts(tables / "CP228_NGS_Reads_And_Library_Mapped.csv", letters)
        self.shares = pd.Series(counts).reindex(self.barcodes, fill_value=0).to_numpy("f8", True)
        self.shares /= self.shares.sum()
        self.site = SimulatedSite(self.barcodes, Conditions(size, BRIGHTNESS), seed, self.shares)
        self.folder, self.files = folder, [[folder / f"site1_cycle{n + 1}.tif"] for n in letters]
        self.flags = write_screen(folder, {"1": self.site}, self.barcodes, self.shares)
        self.flags["codebook"] = str(tables / "Codebook.csv")  # with its trick barcodes

    def score(self, reads: pd.DataFrame, cells: pd.DataFrame) -> dict[str, Any]:
        called = cells.barcode.value_counts().reindex(self.barcodes, fill_value=0).to_numpy()
        tables = (table.assign(site="1") for table in (reads, cells))
        return dict(
            score_against_truth({"1": self.site}, *tables), r2=r_squared(called, self.shares)
        )

    def starfish(self, **settings: Any) -> pd.DataFrame:
        job = (
            dict(register="plain", metric=True, thresholds=[0.005, 0.01, 0.02, 0.03, 0.04, 0.06])
            | settings
        )
        name = "_".join(["starfish", *(str(value[0]) for value in settings.values())])
        return starfish_reads(self.folder / f"{name}.csv", self.files, self.barcodes, **job)

    def accept(self, reads: pd.DataFrame, distance: float | None) -> pd.DataFrame:
        """starfish's exact matches, or its nearest barcodes up to `distance`; the best first."""
        if distance is None:
            exact = reads[reads.raw_barcode.isin(self.barcodes)]
            return exact.assign(barcode=exact.raw_barcode).sort_values("quality", ascending=False)
        near = reads[reads.distance <= distance]
        return near.assign(barcode=near.nearest).sort_values("distance")

    def score_starfish(self, reads: pd.DataFrame) -> dict[str, Any]:
        cells = reads.assign(cell=cells_under(reads, self.site.mask)).drop_duplicates("cell")
        return self.score(reads, cells[cells.cell > 0])


def training_screen() -> Screen:
    return Screen(FOLDER / "training", 1024, seed=1)


def tune_starfish(screen: Screen) -> dict[str, Any]:
    """For each decoder, the setting that gets most cells right with at most 5% false reads."""
    best = {}
    limits: dict[str, Any] = dict(exact=[None], nearest=[n / 20 for n in range(12, 25)])
    for decoder, distances in limits.items():
        tried = [
            (scores["true_fdr"] <= 0.05, scores["cells_right"], setting, distance)
            for setting, reads in screen.starfish().groupby("setting")
            for distance in distances
            for scores in [screen.score_starfish(screen.accept(reads, distance))]
        ]
        best[decoder] = max(tried, key=lambda row: row[:2])[2:]
    return best


def starfish_settings(screen: Screen) -> dict[str, Any]:
    return dict(saved_result(FOLDER / "starfish.json", lambda: tune_starfish(screen)))


def train(name: str, screen: Screen, **options: Any) -> Path:
    decode_files(out=FOLDER / name, resume=True, **screen.flags, **options)
    return FOLDER / name


def main() -> None:
    training, unseen = training_screen(), Screen(FOLDER / "unseen", 2048, seed=2)
    tuned = starfish_settings(training)
    rows = {}
    for decoder, (setting, distance) in tuned.items():
        reads = unseen.accept(unseen.starfish(**only(setting)), distance)
        rows[f"starfish, {decoder} {setting} {distance}"] = unseen.score_starfish(reads)
    calls, grid = FOLDER / "calls.csv", training.starfish()
    training.accept(grid[grid.setting == tuned["exact"][0]], None)[["y", "x", "barcode"]].to_csv(
        calls
    )
    runs: dict[str, dict[str, Any]] = {
        f"{labels}, {stage}": dict(config=config, calls=source)
        for labels, source in dict(LQ=None, HQ=str(calls)).items()
        for config, stage in STAGES.items()
    }
    runs |= {f"LQ, both, {name}": dict(cfg_options=[flag]) for name, flag in DEPARTURES.items()}
    for name, options in runs.items():
        model = train(name, training, **options)
        out = model / "unseen"
        decode_files(out=out, model=str(model), resume=True, **unseen.flags)
        tables = (pd.read_csv(out / f"{table}.csv") for table in ("reads", "cells"))
        rows[name] = json.loads((out / "metrics.json").read_bytes()) | unseen.score(*tables)
    columns = ["cells_right", "recall", "true_fdr", "estimated_fdr", "r2"]
    columns += ["raw_ppv_spots", "raw_cell_recovery"]
    print_table(
        ["Decoder", *columns],
        (
            [name, *(f"{row[column]:.4f}" if column in row else "" for column in columns)]
            for name, row in rows.items()
        ),
    )


if __name__ == "__main__":
    main()
