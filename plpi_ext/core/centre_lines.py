"""Centre lines: drawn as a heatmap, traced from one, and compared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.sparse import coo_array, csgraph
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from plpi_ext.core.pixel_classes import FULL_HEAT, HOT

NO_PARENT = -1
DISTANCES = (3, 6, 9)
Points = NDArray[np.float64]


@dataclass(frozen=True)
class CentreLines:
    """Trees of `points` (N, D), in voxels and in the array's axis order, by `parents` (N,)."""

    points: Points
    parents: NDArray[np.int64]

    def branches(self) -> NDArray[np.int64]:
        """Each point's branch (N,). A branch runs from a root or fork to a fork or tip."""
        child = np.flatnonzero(self.parents != NO_PARENT)
        children = np.bincount(self.parents[child], minlength=len(self.points))
        child = child[children[self.parents[child]] == 1]
        links = coo_array((np.ones(len(child)), (child, self.parents[child])), children.shape * 2)
        return np.asarray(csgraph.connected_components(links, directed=False)[1], np.int64)

    def sampled(self, step: float) -> tuple[Points, NDArray[np.int64]]:
        """Points (M, D) at most `step` apart along the lines, and the branch (M,) of each."""
        ends = np.where(self.parents == NO_PARENT, np.arange(len(self.points)), self.parents)
        towards = self.points[ends] - self.points
        counts = np.ceil(np.linalg.norm(towards, axis=1) / step).astype(int).clip(1)
        owner = np.repeat(np.arange(len(counts)), counts)
        share = (np.arange(len(owner)) - (counts.cumsum() - counts)[owner]) / counts[owner]
        return self.points[owner] + share[:, None] * towards[owner], self.branches()[owner]


def heatmap(
    lines: CentreLines, shape: Sequence[int], sigma: float, spacing: Sequence[float] | None = None
) -> NDArray[np.uint8]:
    """A Gaussian of the distance to the lines, up to `FULL_HEAT`. `sigma` is in finest voxels."""
    sizes = np.array(spacing or [1.0] * len(shape))
    # A line that passes between two thick slices must still show in them.
    widths = np.maximum(sigma * sizes.min() / sizes, 0.7)
    points, _ = lines.sampled(0.5)
    near = np.zeros(shape, bool)
    near[tuple(points.round().clip(0, np.subtract(shape, 1)).astype(int).T)] = True
    voxels = np.argwhere(ndimage.maximum_filter(near, 2 * np.ceil(3.5 * widths).astype(int) + 1))
    distances, _ = KDTree(points / widths).query(voxels / widths, workers=-1)
    heat = np.zeros(shape, np.uint8)
    heat[tuple(voxels.T)] = (FULL_HEAT * np.exp(-0.5 * distances**2)).round()
    return heat


def trace(heat: NDArray[np.uint8], threshold: float = HOT, shortest: int = 10) -> CentreLines:
    """Thin what is hotter than `threshold`, into trees of at least `shortest` points."""
    hot = heat > threshold * FULL_HEAT
    # Thinning wipes out a tube of even width, since it has no middle voxel. Doubling gives it one.
    parts = [np.zeros((0, heat.ndim))]
    blobs, _ = ndimage.label(hot, np.ones([3] * heat.ndim))
    for number, box in enumerate(ndimage.find_objects(blobs), 1):
        blob = blobs[box] == number
        found = np.argwhere(skeletonize(blob))
        if len(found) < max(blob.shape) / 3:
            doubled = np.zeros(2 * np.array(blob.shape) + 1, bool)
            doubled[(slice(1, None, 2),) * heat.ndim] = blob
            found = np.unique(
                np.argwhere(skeletonize(ndimage.maximum_filter(doubled, 3))) // 2, axis=0
            )
        if len(found) >= shortest:
            parts.append(found + [side.start for side in box])
    return _spanning_trees(np.concatenate(parts))


def _spanning_trees(points: Points) -> CentreLines:
    """Join touching voxels. Parents come before their children, as SWC readers expect."""
    if not len(points):
        return CentreLines(points, np.zeros(0, np.int64))
    index = KDTree(points)
    trees = csgraph.minimum_spanning_tree(index.sparse_distance_matrix(index, 1.8))
    _, tree = csgraph.connected_components(trees, directed=False)
    tips_first = np.argsort(np.diff((trees + trees.T).tocsr().indptr), kind="stable")
    roots = tips_first[np.unique(tree[tips_first], return_index=True)[1]]
    depth, parents, _ = csgraph.dijkstra(
        trees, directed=False, indices=roots, return_predecessors=True, min_only=True
    )
    order = np.lexsort((depth, tree))
    parents = np.where(parents < 0, NO_PARENT, order.argsort()[parents.clip(0)])
    return CentreLines(points[order], parents[order])


def compare(traced: CentreLines, annotated: CentreLines) -> dict[str, float]:
    """Coverage and precision at each of `DISTANCES`, in voxels.

    Coverage is the share of a branch near the trace, averaged over the annotated branches.
    Precision is the share of the trace near an annotated line.
    """
    (found, _), (truth, branch) = traced.sampled(1), annotated.sampled(1)
    missed_by, stray_by = KDTree(found).query(truth)[0], KDTree(truth).query(found)[0]
    scores = {}
    for limit in DISTANCES:
        covered = np.bincount(branch, missed_by <= limit) / np.bincount(branch)
        scores[f"coverage_{limit}"] = float(covered.mean())
        scores[f"precision_{limit}"] = float((stray_by <= limit).sum() / max(len(found), 1))
    return scores
