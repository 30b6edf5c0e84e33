"""Codebooks, and the other tables of barcodes: sequencing counts and earlier calls."""

import hashlib
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from plpi_ext.core.barcodes import BASES
from plpi_ext.errors import InputError
from plpi_ext.io.tables import Table, read_table
from plpi_ext.io.text import read_text

MAX_BARCODES = 1_000_000
MAX_ROWS = MAX_BARCODES + 1000  # with titles and notes
BARCODE_HEADINGS = (
    *("barcode", "barcodes", "barcode_bases", "code", "codeword", "sgRNA", "guide", "spacer"),
    *("protospacer", "sgRNA_sequence", "guide_sequence", "sequence", "seq"),
)
NAME_HEADINGS = (
    "name",
    "gene_symbol",
    "gene_name",
    "gene",
    "symbol",
    "target",
    "target_name",
    "id",
)
_BARCODE = re.compile("[ACGT]{3,}", re.IGNORECASE)
# A first row with a stray letter must be reported, not taken for the header.
_NEARLY_A_BARCODE = re.compile(r"[ACGTNU]{4,}|(?=.{5})[ACGT]*[A-Z][ACGT]*", re.IGNORECASE)
_DECOY = re.compile(r"(fake|decoy|blank)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Codebook:
    """Different barcodes, as the cycles read them, each with its name."""

    barcodes: list[str]
    names: list[str]

    @property
    def digest(self) -> str:
        return hashlib.sha256(" ".join(self.barcodes).encode()).hexdigest()

    @property
    def decoys(self) -> list[str]:
        """The barcodes that are listed but not in the sample: the paper's trick barcodes."""
        return [b for b, name in zip(self.barcodes, self.names, strict=True) if _DECOY.match(name)]


def as_read(barcode: str, letters: Sequence[int], source: object) -> str:
    """The `letters` of `barcode`, counted from 0, that the cycles show."""
    if not _BARCODE.fullmatch(barcode):
        raise InputError(f"{source}: the barcode {barcode!r} has letters other than A, C, G and T")
    if len(barcode) <= max(letters):
        raise InputError(
            f"{source}: the barcode {barcode} has {len(barcode)} letters, but the cycles read as "
            f"far as letter {max(letters) + 1}"
        )
    return "".join([barcode[letter] for letter in letters]).upper()


def make_codebook(
    entries: Iterable[tuple[str, str]], letters: Sequence[int], source: object
) -> Codebook:
    """From (barcode, name) pairs. Barcodes that read alike become one, with `|` between names."""
    names: dict[str, dict[str, None]] = {}
    for barcode, name in entries:
        names.setdefault(as_read(barcode, letters, source), {})[name or barcode.upper()] = None
    if not 0 < len(names) <= MAX_BARCODES:
        raise InputError(f"{source} has {len(names)} barcodes; it may have 1 to {MAX_BARCODES:,}")
    return Codebook(list(names), ["|".join(joined) for joined in names.values()])


def _read_barcodes(path: str | Path, most_rows: float = math.inf) -> tuple[Table, int]:
    """A table, and its column of barcodes."""
    what = "barcodes of four or more letters A, C, G and T"
    table = read_table(path, _NEARLY_A_BARCODE, what, BARCODE_HEADINGS, most_rows)
    if (column := table.find(BARCODE_HEADINGS)) is not None and _holds_barcodes(table, column):
        return table, column
    columns = [c for c in range(max(map(len, table.rows))) if _holds_barcodes(table, c)]
    if not columns:
        raise InputError(f"{path} has no column of barcodes in the letters A, C, G and T")
    longest = max(columns, key=lambda column: len(table.text(column)[0]))
    whole = [barcode.upper() for barcode in table.text(longest)]
    if not all(all(map(str.startswith, whole, map(str.upper, table.text(c)))) for c in columns):
        raise InputError(f"{path} has several columns of sequences; name the right one barcode")
    heading = "".join(table.header[longest : longest + 1])
    if len(heading) == len(whole[0]) and heading.isupper() and heading.isalnum():
        as_read(heading, [0], path)  # no heading, but a first barcode with other letters
    return table, longest


def _holds_barcodes(table: Table, column: int) -> bool:
    cells = list(filter(None, table.text(column)))
    return 2 * sum(map(bool, map(_NEARLY_A_BARCODE.fullmatch, cells))) > len(cells)


def _name_column(table: Table, barcodes: int) -> int | None:
    """By its heading, or else the first column with words in it."""
    if (column := table.find(NAME_HEADINGS)) not in (None, barcodes):
        return column
    others = (column for column in range(len(table.rows[0])) if column != barcodes)
    return next((c for c in others if any(map(str.isalpha, table.rows[0][c]))), None)


def read_entries(path: str | Path, channel_bases: Sequence[str] = BASES) -> list[tuple[str, str]]:
    """The (barcode, name) pairs of a table, or of a starfish codebook.

    Args:
        channel_bases: The base of each channel that a starfish codebook counts.
    """
    if Path(path).suffix.lower() == ".json":
        return _read_starfish(path, channel_bases)
    table, column = _read_barcodes(path, MAX_ROWS)
    names = _name_column(table, column)
    barcodes = table.text(column)
    for line, barcode in zip(table.lines, barcodes, strict=True):
        if not _BARCODE.fullmatch(barcode):
            fault = f"{barcode!r} has letters other than A, C, G and T" if barcode else "is missing"
            raise InputError(f"{path}, line {line}: the barcode {fault}")
    named = [""] * len(barcodes) if names is None else table.text(names)
    return list(zip(barcodes, named, strict=True))


def _read_starfish(path: str | Path, channel_bases: Sequence[str]) -> list[tuple[str, str]]:
    entries, bases = [], dict(enumerate(channel_bases))
    try:
        content = json.loads(read_text(path))
        for mapping in content["mappings"] if isinstance(content, dict) else content:
            lit = sorted((code["r"], code["c"]) for code in mapping["codeword"] if code["v"])
            if [cycle for cycle, _ in lit] != list(range(len(lit))):
                raise InputError(
                    f"{path}: {mapping['target']} does not light exactly one channel in each round."
                    " Two-colour chemistry and MERFISH codes are not supported"
                )
            entries.append(("".join(bases[c] for _, c in lit), str(mapping["target"])))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        numbered = isinstance(error, KeyError) and not isinstance(error.args[0], str)
        fault = f"it has more than four channels, or a channel {error}" if numbered else repr(error)
        raise InputError(f"{path} is not a starfish codebook for four bases: {fault}") from error
    return entries


def read_counts(path: str | Path, letters: Sequence[int]) -> Mapping[str, float]:
    """Sequencing counts for each barcode as it is read, summed over the rows."""
    table, column = _read_barcodes(path)
    headings = ("count", "counts", "reads", "read_count", "ngs", "ngs_count")
    bare = not table.header and len(table.rows[0]) == 2
    values = table.numbers(1 - column if bare else table.require(headings), whole=True)
    counts: dict[str, float] = defaultdict(float)
    for barcode, value in zip(table.text(column), values, strict=True):
        if not re.fullmatch("[ACGT]*N[ACGTN]*", barcode.upper()):  # a sequencer's unsure reads
            counts[as_read(barcode, letters, path)] += value
    return dict(counts)


def read_calls(path: str | Path, letters: Sequence[int]) -> pd.DataFrame:
    """Another decoder's reads, as `y`, `x`, `barcode` and, if the table has it, `site`."""
    table, column = _read_barcodes(path)
    calls = pd.DataFrame(
        dict(
            y=table.numbers(table.require(("y", "i", "row"))),
            x=table.numbers(table.require(("x", "j", "column"))),
            barcode=table.text(column),
        )
    )
    if (site := table.find(("site",))) is not None:
        calls["site"] = table.text(site)
    calls = calls[calls.barcode != ""]
    # A read has a letter for each cycle, and a codebook's barcode may have more.
    return calls.assign(
        barcode=[
            as_read(read, range(len(read)) if len(read) == len(letters) else letters, path)
            for read in calls.barcode
        ]
    )
