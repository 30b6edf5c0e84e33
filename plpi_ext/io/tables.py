"""Tables as people save them, and tables that are safe to open in a spreadsheet."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from plpi_ext.errors import InputError
from plpi_ext.io.text import read_text

SEPARATORS = ",\t;| "
_COMMENT = re.compile(r"#(?!\d|N/A|[A-Z/0]+[!?])")  # but not a name that a spreadsheet left
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")


def plain_name(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading).lower()


@dataclass(frozen=True)
class Table:
    """The `rows` below a `header`, which is empty if there is none. `lines` numbers the rows."""

    path: str | Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]

    def find(self, names: Sequence[str]) -> int | None:
        """The column with the earliest of `names` as its heading, whatever its case and spaces."""
        headings = list(map(plain_name, self.header))
        return next((headings.index(n) for n in map(plain_name, names) if n in headings), None)

    def require(self, names: Sequence[str]) -> int:
        column = self.find(names)
        if column is None:
            found = f"it has {', '.join(self.header)}" if self.header else "it has no header"
            raise InputError(f"{self.path} needs a column named {' or '.join(names)}, but {found}")
        return column

    def text(self, column: int) -> list[str]:
        return [row[column] if column < len(row) else "" for row in self.rows]

    def numbers(self, column: int, whole: bool = False, signed: bool = False) -> list[float]:
        """Numbers, from 0 unless `signed`. `whole` ones group digits; others have decimals."""
        values = []
        for line, cell in zip(self.lines, self.text(column), strict=True):
            grouped = whole and re.fullmatch(r"\d{1,3}([,.'\s]\d{3})+", cell)
            digits = re.sub(r"\D", "", cell) if grouped else cell.replace(",", ".")
            finite = NUMBER.fullmatch(digits) and math.isfinite(float(digits))
            if not finite or (digits[0] == "-" and not signed):
                wanted = "a number" if signed else "a number from 0"
                raise InputError(f"{self.path}, line {line}: {cell!r} is not {wanted}")
            values.append(float(digits))
        return values


def read_table(
    path: str | Path,
    key: re.Pattern[str],
    what: str,
    headings: Sequence[str],
    most_rows: float = math.inf,
) -> Table:
    """Read a table in whose rows some cell fits `key`, which is how its start is recognised.

    The separator is the one that leaves most such cells. Titles, empty rows and `#` comments are
    passed over. The header is the row above with one of `headings`, or else the one just above.
    `what` names those cells in the error for a file that has none.
    """
    text = io.StringIO(read_text(path), newline=None).read()
    if text.count("\n") > most_rows and (count := len(re.findall(r"\w.*", text))) > most_rows:
        raise InputError(f"{path} has {count:,} rows; the limit is {most_rows:,}")

    def split(part: str, separator: str) -> dict[int, list[str]]:
        reader = csv.reader(io.StringIO(part), delimiter=separator, skipinitialspace=True)
        rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
        return {line: row for line, row in rows if any(row) and not _COMMENT.match(row[0])}

    def has_key(row: list[str]) -> bool:
        return any(map(key.fullmatch, row))

    def has_heading(row: list[str]) -> bool:
        return not set(map(plain_name, headings)).isdisjoint(map(plain_name, row))

    def fit(separator: str) -> tuple[int, bool]:
        """Decimal commas leave numbers too, so the header breaks a tie."""
        rows = split(text[:20000], separator).values()
        return sum(map(has_key, rows)), any(map(has_heading, rows))

    try:
        separator = max(SEPARATORS, key=fit)
        rows = split(text, separator)
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}") from error
    lines = list(rows)
    start = next((index for index, line in enumerate(lines) if has_key(rows[line])), None)
    if start is None:
        raise InputError(f"{path} holds no {what}")
    above = [n for n in range(start) if has_heading(rows[lines[n]])]
    start = above[-1] + 1 if above else start
    header = rows[lines[start - 1]] if start else []
    body = [line for line in lines[start:] if rows[line] != header]  # joined files repeat it
    return Table(path, header, [rows[line] for line in body], body)


def csv_text(table: pd.DataFrame, header: bool = True) -> str:
    """CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""
    safe = {
        name: table[name].str.replace(r"^(?=[=+\-@\t\r])", "'", regex=True)
        for name in table.columns
        if len(table) and isinstance(table[name].iloc[0], str)
    }
    return str(table.assign(**safe).to_csv(index=False, header=header, lineterminator="\n"))
