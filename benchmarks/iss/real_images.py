"""Decode real images with the default settings, beside starfish at its best settings.

No truth is known, so there are four checks: fresh decoys, cycles that are mirrored so that no
spot lasts, barcodes withheld from training, and another decoder's counts.
"""

import argparse
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tifffile

from benchmarks.commands import measure_command, plpi
from benchmarks.iss.starfish_runs import starfish_reads
from benchmarks.runs import DATA, OUT, print_table, saved_result
from plpi_ext.core.barcodes import to_letters, to_text
from plpi_ext.core.decoys import draw_decoys
from plpi_ext.io.codebooks import read_entries
from plpi_ext.iss.arrays import decode
from plpi_ext.iss.channels import Channels

CYCLES, DRAWS, DECOYS = range(1, 5), 20, 10
FDR_LIMIT = 0.05


@dataclass(frozen=True)
class RealSet:
    images: str
    channels: str
    codebook: str
    peer_counts: str | None = None


SETS = {
    "iss-mousebrain": RealSet(
        "selected-tiles/out_opt_flow_registered_X12_Y1_c0{cycle}_{channel}.tif",
        "Atto_425=A,Alexa_488=C,Alexa_568=G,Alexa_647=T,Atto_490LS=anchor",
        "taglist.csv",
        "postcode_published_counts.csv",
    ),
    "iss-cultured": RealSet(
        "HM/{cycle}/{channel}.TIF", "Y5=A,TXR=C,Y3=G,FAM=T,DAPI=nuclei", "HM/barcode_info.txt"
    ),
}


class Comparison:
    def __init__(self, name: str) -> None:
        self.set, self.data, self.folder = SETS[name], DATA / name, OUT / name
        self.run = self.folder / "run"
        self.names = dict(read_entries(self.data / self.set.codebook))
        channels = Channels.parse(self.set.channels)
        self.files = [
            [self.data / self.set.images.format(cycle=c, channel=n) for n in channels.names]
            for c in CYCLES
        ]
        self.images = np.array([list(map(tifffile.imread, cycle)) for cycle in self.files])
        self.indices = ",".join(f"{i}={channels.roles[n]}" for i, n in enumerate(channels.names))
        codes = to_letters(list(self.names))
        self.draws = [to_text(draw_decoys(codes, DECOYS, seed)) for seed in range(1, DRAWS + 1)]

    def _again(self, barcodes: list[str], images: Any = None, model: Path | None = None) -> Any:
        """The accepted reads' barcodes, from a trained model."""
        images = self.images if images is None else images
        options: dict[str, Any] = dict(model=model or self.run, trust_channels=True)
        reads = decode(images, barcodes, self.indices, **options).reads
        return reads.barcode[reads.barcode != ""]

    def _fdr(self, hits: list[Any]) -> float:
        """From the accepted barcodes with each draw of decoys in the codebook."""
        false = sum(found.isin(draw).sum() for found, draw in zip(hits, self.draws, strict=True))
        real = sum(found.isin(self.names).sum() for found in hits)
        return float(false / DECOYS * len(self.names) / max(1, real))

    def _agreement(self, barcodes: Any) -> float | None:
        """Pearson r of log(1 + count) with the other decoder's, over all genes."""
        if not self.set.peer_counts:
            return None
        peer = pd.read_csv(self.data / self.set.peer_counts, index_col=0)["count"]
        both = (barcodes.map(self.names).value_counts(), peer)
        logs = [np.log1p(counts.reindex(self.names.values(), fill_value=0)) for counts in both]
        return float(np.corrcoef(*logs)[0, 1])

    def time_command(self) -> dict[str, float]:
        shutil.rmtree(self.run, ignore_errors=True)
        flags = dict(images=self.data / self.set.images, codebook=self.data / self.set.codebook)
        return measure_command(
            plpi("iss decode", **flags | dict(channels=self.set.channels, out=self.run))
        )

    def ours(self) -> dict[str, Any]:
        reads = pd.read_csv(self.run / "reads.csv").dropna(subset="barcode")
        mirrors = ((), (-1,), (-2,), (-1, -2))
        mirrored = np.stack(list(map(np.flip, self.images, mirrors)))
        return dict(
            reads=len(reads),
            uncorrected=int((reads.barcode == reads.raw_barcode).sum()),
            own_fdr=reads.fdr.max(),
            fdr=self._fdr([self._again([*self.names, *draw]) for draw in self.draws]),
            r=self._agreement(reads.barcode),
            mirrored=len(self._again(list(self.names), mirrored)),
        )

    def withheld(self, rank: int) -> dict[str, int]:
        """Train without every fifth barcode by abundance, from `rank` on; then read them."""
        counts = pd.read_csv(self.run / "reads.csv").barcode.value_counts()
        left_out = list(counts.reindex(self.names, fill_value=0).sort_values().index[-rank::-5])
        model = self.folder / f"withheld_{rank}"
        known = [barcode for barcode in self.names if barcode not in left_out]
        decode(self.images, known, self.indices, out=model, resume=True, trust_channels=True)
        found = self._again(list(self.names), model=model).isin(left_out).sum()
        usual = counts.reindex(left_out).sum()
        return dict(barcodes=len(left_out), reads=int(found), usual=int(usual))

    def starfish(self, limit: float) -> dict[str, Any]:
        """The setting and the quality threshold that give most reads within the FDR `limit`."""
        best: dict[str, Any] = dict(reads=0, fdr=0, r=None, setting="none")
        for register in ("plain", "phase"):
            out = self.folder / f"starfish_{register}.csv"
            table = starfish_reads(out, self.files, list(self.names), register=register)
            for setting, reads in table.groupby("setting"):
                for quality in reads.quality.quantile(np.arange(0, 1, 0.02)):
                    raw = reads.raw_barcode[reads.quality >= quality]
                    real = raw[raw.isin(self.names)]
                    if len(real) > best["reads"] and (fdr := self._fdr([raw] * DRAWS)) <= limit:
                        best = dict(reads=len(real), fdr=fdr, r=self._agreement(real))
                        best["setting"] = f"{register} {setting}, quality {quality:.2f}"
        return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=SETS)
    comparison = Comparison(parser.parse_args().data)
    cost, ours = (
        saved_result(comparison.folder / f"{step.__name__}.json", step)
        for step in (comparison.time_command, comparison.ours)
    )
    rows = {"plpi iss decode": ours}
    for limit in (ours["fdr"], ours["own_fdr"], FDR_LIMIT):
        rows[f"starfish up to {limit:.2%}"] = comparison.starfish(limit)
    print_table(
        ["Decoder", "Reads", "FDR on fresh decoys", "r", "Setting"],
        (
            [
                name,
                row["reads"],
                f"{row['fdr']:.2%}",
                f"{row['r'] or np.nan:.3f}",
                row.get("setting"),
            ]
            for name, row in rows.items()
        ),
    )
    print(
        f"\nTraining and decoding took {cost['seconds']:.0f} s. The run's own FDR estimate is "
        f"{ours['own_fdr']:.2%}, and {ours['uncorrected']} reads needed no correction.\n"
        f"With mirrored cycles, {ours['mirrored']} reads are accepted."
    )
    for rank in range(2, min(3, len(comparison.names)) + 1):
        saved = comparison.folder / f"withheld_{rank}.json"
        withheld = saved_result(saved, partial(comparison.withheld, rank))
        print(
            f"Withheld from rank {rank} on, {withheld['barcodes']} barcodes get "
            f"{withheld['reads']} reads, against {withheld['usual']}."
        )


if __name__ == "__main__":
    main()
