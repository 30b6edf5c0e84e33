"""Pseudo-labels drawn on their image."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from plpi_ext.core.pseudo_labels import PseudoLabels

COLOURS = {
    "confident": "#56b4e9",
    "confirmed": "#2fd69b",
    "relabelled": "#ffb000",
    "rejected": "#d0d0d0",
}
SIDE = 480


def draw_pseudo_labels(
    image: Tensor, pseudo: PseudoLabels, class_names: Sequence[str]
) -> NDArray[np.uint8]:
    """Draw on RGB bytes (3, H, W). The result (h, w, 3) has a longer side of `SIDE`."""
    zoom = SIDE / max(image.shape[1:])
    picture = Image.fromarray(image.permute(1, 2, 0).cpu().numpy())
    picture = picture.resize((round(picture.width * zoom), round(picture.height * zoom)))
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(15)
    # Relabelled boxes come last, so that nothing hides them.
    for index in (pseudo.accepted.int() + pseudo.relabelled).argsort().tolist():
        text = class_names[int(pseudo.teacher_labels[index])]
        if not pseudo.accepted[index]:
            verdict, text = "rejected", f"{text}? rejected"
        elif pseudo.relabelled[index]:
            verdict, text = "relabelled", f"{text} > {class_names[int(pseudo.labels[index])]}"
        else:
            verdict = "confident" if pseudo.confident[index] else "confirmed"
        box = (pseudo.boxes[index] * zoom).tolist()
        pen.rectangle(box, outline=COLOURS[verdict], width=3 if pseudo.accepted[index] else 1)
        corner = (min(box[0] + 3, picture.width - pen.textlength(text, font) - 3), box[1] + 1)
        left, top, right, bottom = pen.textbbox(corner, text, font)
        pen.rectangle((left - 3, top - 3, right + 3, bottom + 3), fill=COLOURS[verdict])
        pen.text(corner, text, "black", font)
    return np.asarray(picture)
