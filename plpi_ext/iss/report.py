"""The report of a sequencing run."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from plpi_ext.core.barcodes import BASES
from plpi_ext.iss.metrics import FDRS, LEVELS, MOST_READS, Summary
from plpi_ext.iss.site_results import SiteResult
from plpi_ext.report.page import Section, write_page

COLOURS = ("#009e73", "#0072b2", "#e69f00", "#cc79a7")  # of the bases; safe for the colour-blind
METRICS = dict(
    sites="Sites",
    skipped_sites="Sites that could not be read",
    spots="Spots",
    accepted_reads="Accepted reads",
    estimated_fdr="Estimated false discovery rate of those",
    cells="Cells",
    cell_recovery="Cells called with a real barcode",
    ngs_r2="R² against NGS counts",
    raw_ppv_spots="Raw reads that are a real barcode (PPV)",
    raw_fdr_trick_spots="Raw reads that are a listed decoy",
    raw_fdr_other_spots="Raw reads that are neither",
    raw_ppv_cells="Cells' best raw reads that are a real barcode (PPV)",
    raw_fdr_trick_cells="Cells' best raw reads that are a listed decoy",
    raw_fdr_other_cells="Cells' best raw reads that are neither",
    raw_cell_recovery="Cell recovery from raw reads",
)


def _panels(rows: int, columns: int, height: float = 3) -> tuple[Figure, Any]:
    figure = Figure((8.7, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False).ravel()


def _shown(name: str, value: float | None) -> str:
    if value is None:
        return "undefined"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.3f}" if name == "ngs_r2" else f"{value:.1%}"


def _thresholds(summary: Summary, fdr: float) -> Section:
    figure, (kept, reads, rate) = _panels(1, 3)
    kept.plot(100 * FDRS, summary.reads_at_fdr)
    kept.axvline(100 * fdr, color="grey", linestyle=":")
    kept.set(
        xlabel="Estimated FDR (%)", ylabel="Reads", ylim=(0, 1.1 * summary.reads_at_fdr[-1] + 1)
    )
    reads.plot(LEVELS[:-1], summary.above[:-1])
    reads.set(xlabel="Raw quality at least", ylabel="Raw reads", ylim=(0, None))
    share = summary.mapped_above / np.where(summary.above, summary.above, np.nan)
    rate.plot(LEVELS[:-1], 100 * share[:-1])
    rate.set(xlabel="Raw quality at least", ylabel="In the codebook (%)", ylim=(0, 102))
    text = (
        "The dotted line is the limit for accepted reads. A raw read is the network's own, before "
        "any matching, and its quality is the probability that all its letters are right."
    )
    return Section("Reads against threshold", text, figure)


def _cycles(summary: Summary, letters: Sequence[int]) -> Section:
    figure, (shares, errors) = _panels(1, 2)
    cycles = np.array(letters) + 1
    for base, colour, counts in zip(BASES, COLOURS, summary.bases.T, strict=True):
        shares.plot(cycles, 100 * counts / max(1, summary.above[0]), "o-", color=colour, label=base)
    shares.set(xlabel="Letter", ylabel="Raw reads (%)", xticks=cycles, ylim=(0, None))
    shares.legend(ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    errors.bar(cycles, 100 * summary.corrected / max(1, summary.reads_of_code.sum()))
    errors.set(xlabel="Letter", ylabel="Corrected by the codebook (%)", xticks=cycles)
    text = "A cycle that failed shows as many corrections among the accepted reads."
    return Section("Bases and errors in each cycle", text, figure)


def _channel_pairs(site: SiteResult) -> Section:
    figure, panels = _panels(2, 3, height=5.4)
    values = site.intensities.reshape(-1, len(BASES))
    top = np.quantile(values, 0.998) if len(values) else 1
    for panel, pair in zip(panels, combinations(range(len(BASES)), 2), strict=True):
        colours = np.array(COLOURS)[values.argmax(axis=1)]
        panel.scatter(*values[:, pair].T, s=2, c=colours, alpha=0.5, linewidths=0)
        limits = (-0.1 * top, top)
        panel.set(xlabel=BASES[pair[0]], ylabel=BASES[pair[1]], xlim=limits, ylim=limits)
    text = (
        f"Spots of site {site.about['name']} in all cycles, coloured by their brightest channel. "
        "An arm that leans away from its axis is crosstalk."
    )
    return Section("Channel pairs", text, figure)


def _reads_per_cell(summary: Summary) -> Section:
    figure, (panel,) = _panels(1, 1, height=2.6)
    panel.bar([*map(str, range(MOST_READS)), f"{MOST_READS}+"], summary.cells_by_reads)
    panel.set(xlabel="Accepted reads", ylabel="Cells")
    return Section("Reads for each cell", "A cell without an accepted read is not called.", figure)


def _abundance(summary: Summary) -> Section:
    unit, counts = "Cells" if summary.has_cells else "Reads", summary.abundance
    figure, panels = _panels(1, 1 if summary.ngs is None else 2)
    panels[0].plot(np.arange(len(counts)) + 1, np.sort(counts)[::-1], ".-")
    panels[0].set(xlabel="Barcodes, by rank", ylabel=unit, yscale="symlog", ylim=(0, None))
    if summary.ngs is not None:
        panels[1].scatter(summary.ngs[summary.real], counts[summary.real], s=8, alpha=0.6)
        panels[1].set(xlabel="NGS count", ylabel=unit)
    book = summary.codebook
    top = [[book.names[i], book.barcodes[i], f"{counts[i]:,}"] for i in np.argsort(-counts)[:10]]
    text = "The table has the most abundant barcodes."
    return Section("Abundance", text, figure, [["Name", "Barcode", unit], *top])


def _spots(site: SiteResult) -> Section:
    figure, panels = _panels(1, 2, height=4.4)
    (top, left), (height, width) = site.about["corner"], site.picture.shape
    extent = (left - 0.5, left + width - 0.5, top + height - 0.5, top - 0.5)
    for panel in panels:
        panel.imshow(site.picture, cmap="gray", extent=extent)
        panel.set(xlim=extent[:2], ylim=extent[2:])
    reads = site.reads[site.reads.x.between(*extent[:2]) & site.reads.y.between(*extent[:1:-1])]
    for accepted, marker, colour in ((True, ".", "#56e0ff"), (False, "x", "#ff9f1c")):
        part = reads[reads.accepted == accepted]
        panels[1].scatter(part.x, part.y, s=14, marker=marker, color=colour, linewidths=0.7)
    text = (
        f"The busiest part of site {site.about['name']}, averaged over the aligned cycles. "
        "Blue dots are accepted reads, and orange crosses rejected ones."
    )
    return Section("Spots over the image", text, figure)


def _alignment(summary: Summary, letters: Sequence[int]) -> Section:
    table: list[Sequence[object]] = [["Letter", "Shift in y", "in x", "Spread", "Windows matched"]]
    for cycle, letter in enumerate(letters):
        shifts = [site["shifts"][cycle] for site in summary.sites]
        y, x, spread, matched = (
            np.median([shift[key] for shift in shifts]) for key in ("y", "x", "spread", "matched")
        )
        table.append([letter + 1, f"{y:+.1f}", f"{x:+.1f}", f"{spread:.1f}", f"{matched:.0%}"])
    text = (
        "Each cycle against the first, in pixels, as medians over the sites. The spread is how much"
        " the shift varies across a site. Windows without spots cannot match."
    )
    return Section("Alignment", text, table=table)


def _sites(summary: Summary) -> Section:
    table: list[Sequence[object]] = [["Site", "Spots", "Accepted", "Estimated FDR", "Worst match"]]
    for site in summary.sites:
        worst = min(shift["matched"] for shift in site["shifts"])
        values = (_shown(key, site[key]) for key in ("spots", "accepted_reads", "estimated_fdr"))
        table.append([site["site"], *values, f"{worst:.0%}"])
    text = "The worst match is the share of windows that matched in a site's hardest cycle."
    return Section("Sites", text, table=table)


def _sections(summary: Summary, letters: Sequence[int], fdr: float) -> Iterator[Section]:
    assert summary.shown
    metrics = summary.metrics()
    rows = [[text, _shown(key, metrics[key])] for key, text in METRICS.items() if key in metrics]
    text = (
        f"Reads are accepted up to a false discovery rate of {100 * fdr:g}% in each site, as decoys"
        " estimate it. Raw rates are somewhat high on the sites that the model was trained on."
    )
    yield Section("Summary", text, table=[["Measure", "Value"], *rows])
    if summary.skipped:
        table = [("Site", "Cause"), *summary.skipped.items()]
        yield Section("Skipped sites", "These are in no table or figure.", table=table)
    yield from (_spots(summary.shown), _thresholds(summary, fdr), _cycles(summary, letters))
    yield _channel_pairs(summary.shown)
    if summary.has_cells:
        yield _reads_per_cell(summary)
    yield from (_abundance(summary), _alignment(summary, letters), _sites(summary))


def write_report(
    path: Path, title: str, summary: Summary, letters: Sequence[int], fdr: float
) -> None:
    write_page(path, title, list(_sections(summary, letters, fdr)))
