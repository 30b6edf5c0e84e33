"""The methods, as functions of tensors. No framework is imported here.

Shape letters: N boxes, M other boxes, R proposals, P positive RoIs, K classes.
Boxes are `(x1, y1, x2, y2)` in pixels. Where a table has K + 1 columns, the last is background.
"""
