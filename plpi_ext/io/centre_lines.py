"""Centre lines as SWC files or tables of points, in voxels."""

from pathlib import Path

import numpy as np

from plpi_ext.core.centre_lines import NO_PARENT, CentreLines
from plpi_ext.errors import InputError
from plpi_ext.io.atomic import atomic_path
from plpi_ext.io.tables import NUMBER, Table, read_table

SUFFIXES = (".swc", ".csv", ".tsv", ".txt")
_SWC_COLUMNS = ["id", "type", "x", "y", "z", "radius", "parent"]
_BRANCH = ("branch", "branch id", "path", "path id", "line", "index")


def read_centre_lines(path: Path, shape: tuple[int, ...]) -> CentreLines:
    """The lines drawn on an image or volume of `shape`.

    A table has columns x, y and for a volume z. With a `branch` column, each branch's points are
    joined in their order; without one they stand alone.
    """
    axes = "zyx"[-len(shape) :]
    table = read_table(path, NUMBER, "points", axes)
    if is_swc := path.suffix.lower() == ".swc":
        table = Table(path, _SWC_COLUMNS, table.rows, table.lines)
    points = np.transpose([table.numbers(table.require([axis]), signed=True) for axis in axes])
    outside = ((points < -1.5) | (points > np.add(shape, 0.5))).any(1)
    if outside.mean() <= 0.1:  # a few may stray, but not so far that their lines fill the memory
        outside = (np.abs(points) > 2 * np.array(shape)).any(1)
    if outside.any():
        size = " x ".join(f"{axis}={n}" for axis, n in zip(axes, shape, strict=True))
        raise InputError(
            f"{path}, line {table.lines[outside.argmax()]}: the point lies outside its image "
            f"({size}). Coordinates must be in voxels"
        )
    parents = _swc_parents(table) if is_swc else _branch_parents(table)
    return CentreLines(points, np.array(parents))


def _swc_parents(table: Table) -> list[int]:
    rows: dict[float, int] = {}
    for row, number in enumerate(table.numbers(0)):
        if rows.setdefault(number, row) != row:
            raise InputError(f"{table.path}, line {table.lines[row]}: a second point {number:g}")
    parents = table.numbers(6, signed=True)
    for line, parent in zip(table.lines, parents, strict=True):
        if parent > 0 and parent not in rows:
            raise InputError(f"{table.path}, line {line}: there is no parent point {parent:g}")
    return [rows.get(parent, NO_PARENT) for parent in parents]


def _branch_parents(table: Table) -> list[int]:
    column, parents = table.find(_BRANCH), [NO_PARENT] * len(table.rows)
    last: dict[str, int] = {}
    for row, branch in enumerate([] if column is None else table.text(column)):
        parents[row], last[branch] = last.get(branch, NO_PARENT), row
    return parents


def write_swc(path: Path, lines: CentreLines) -> None:
    count = len(lines.points)
    xyz = np.pad(lines.points[:, ::-1], ((0, 0), (0, 3 - lines.points.shape[1])))
    parents = np.where(lines.parents == NO_PARENT, -1, lines.parents + 1)
    rows = np.column_stack([np.arange(count) + 1, np.zeros(count), xyz, np.ones(count), parents])
    with atomic_path(path) as partial:
        np.savetxt(partial, rows, "%.10g", header=" ".join(_SWC_COLUMNS) + "; in voxels")
