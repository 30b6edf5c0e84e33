import numpy as np
import pytest
from PIL import Image
from skimage import data

from plpi_ext.errors import InputError
from plpi_ext.io.atomic import atomic_path
from plpi_ext.io.images import check_images, list_images, read_bgr


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5])
def test_cut_off_images_are_named(tmp_path, suffix, share):
    path = tmp_path / f"cat.{suffix}"
    Image.fromarray(data.chelsea()).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"cat.{suffix}: it is damaged"):
        read_bgr(path)


def test_exif_rotation_is_applied_and_boxes_must_follow_it(tmp_path):
    exif, path = Image.Exif(), tmp_path / "turned é.jpg"
    exif[0x0112] = 6
    Image.fromarray(data.chelsea()).save(path, exif=exif)
    upright = np.rot90(data.chelsea(), -1)[..., ::-1]
    assert np.abs(read_bgr(path).astype(int) - upright).mean() < 5
    check_images([dict(path=path, height=451, width=300)], "path")
    with pytest.raises(InputError, match=r"300x451, but is annotated as 451x300.*EXIF"):
        check_images([dict(path=path, height=300, width=451)], "path")


def test_listing_passes_over_stray_files(tmp_path):
    for name in ("b.JPG", "sub/a.png", "notes.txt", "._b.JPG", ".thumbs/c.jpg", "empty/x.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert list_images(tmp_path) == [tmp_path / "b.JPG", tmp_path / "sub/a.png"]
    with pytest.raises(InputError, match="empty holds no images"):
        list_images(tmp_path / "empty")


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "result.txt"
    path.write_text("earlier")
    with pytest.raises(OSError, match="disk full"), atomic_path(path) as partial:
        partial.write_text("half")
        raise OSError("disk full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
