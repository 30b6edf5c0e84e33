"""Slow, obvious versions of things that the tests compare against."""

import torch


def slow_iou(a, b):
    width = max(0.0, min(a[2], b[2]) - max(a[0], b[0]))
    height = max(0.0, min(a[3], b[3]) - max(a[1], b[1]))
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - width * height
    return width * height / union if union else 0.0


def random_boxes(count, spread=30):
    corner = torch.rand(count, 2) * spread
    return torch.cat([corner, corner + 20 + torch.rand(count, 2) * 30], dim=1)


def boxes(*rows):
    return torch.tensor(rows, dtype=torch.float32).view(-1, 4)
