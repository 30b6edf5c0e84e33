import json

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from nd2_files import write_nd2
from PIL import Image

from plpi_ext.errors import InputError
from plpi_ext.io.patterns import find_files
from plpi_ext.iss.experiment import letters_of, open_experiment

# Two sites, three cycles, and the channels nuclei, G, T, A and C.
PIXELS = np.random.default_rng(0).integers(4000, size=(2, 3, 5, 40, 48), dtype=np.uint16)
DYES = ["DAPI", "Cy_3", "A594", "Cy5", "Cy7"]
BY_INDEX, BY_NAME = "0=nuclei,1=G,2=T,3=A,4=C", "dapi=Nuclei, cy_3=g,A594=T,Cy5=A,Cy7=C"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "book.csv").write_text("a,ACGTA\nb,GGCTT\n")


def write_planes(cycles=(1, 2, 10)):
    for site, cycle, channel in np.ndindex(PIXELS.shape[:3]):
        name = f"s{site + 1} [x]_c{cycles[cycle]}_{DYES[channel]}.{'TIF' if site else 'tif'}"
        tifffile.imwrite(name, PIXELS[site, cycle, channel], compression="lzw")
    return "s{site} [x]_c{cycle}_{channel}.tif"


def assert_pixels(experiment):
    read = [[site.read_cycle(cycle) for cycle in range(3)] for site in experiment.sites]
    np.testing.assert_array_equal(read, PIXELS[:, :, [3, 4, 1, 2]])


def test_a_file_for_each_channel_with_a_cycle_missing_from_the_middle():
    experiment = open_experiment(write_planes((1, 2, 4)), BY_NAME, "book.csv")
    assert_pixels(experiment)
    assert [site.name for site in experiment.sites] == ["1", "2"]
    assert experiment.codebook.barcodes == ["ACT", "GGT"]


def write_pages(path, planes):
    for plane in planes:
        tifffile.imwrite(path, plane, append=True)


WRITERS = dict(
    plain=lambda path, x: tifffile.imwrite(path, x, photometric="minisblack"),
    floats=lambda path, x: tifffile.imwrite(path, x.astype("f4"), photometric="minisblack"),
    imagej=lambda path, x: tifffile.imwrite(path, x, imagej=True, metadata=dict(axes="ZYX")),
    pages=write_pages,
    last=lambda path, x: tifffile.imwrite(
        path, x.transpose(1, 2, 0), photometric="minisblack", planarconfig="contig"
    ),
    ome_with_depth=lambda path, x: tifffile.imwrite(
        path, np.stack([x // 2, x]), ome=True, metadata=dict(axes="ZCYX")
    ),
)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_for_each_cycle(kind):
    for site, cycle in np.ndindex(2, 3):
        WRITERS[kind](f"A1_{site}_{cycle}_at{site + cycle}h.tif", PIXELS[site, cycle])
    experiment = open_experiment("{well}_{site}_{cycle:d}_at*.tif", BY_INDEX, "book.csv")
    assert_pixels(experiment)
    assert [site.name for site in experiment.sites] == ["A1_0", "A1_1"]


@pytest.mark.parametrize("suffix", ["nd2", "ome.tif"])
def test_the_positions_in_a_file_are_sites(tmp_path, suffix):
    for cycle in range(3):
        path = tmp_path / f"{cycle}.{suffix}"
        if suffix == "nd2":
            write_nd2(path, PIXELS[:, cycle])
            continue
        with tifffile.TiffWriter(path) as tiff:
            for position in PIXELS[:, cycle]:
                tiff.write(position, metadata=dict(axes="CYX"))
    assert_pixels(open_experiment(f"{{cycle}}.{suffix}", "-4=G,-3=T,-2=A,-1=C", "book.csv"))


def test_a_spacetx_experiment_with_its_codebook_and_anchor(tmp_path):
    def save(name, **content):
        (tmp_path / f"{name}.json").write_text(json.dumps(content))

    def tile(site, cycle, channel, index):
        tifffile.imwrite(name := f"{site}{cycle}{channel}.tiff", PIXELS[site, cycle, channel])
        return dict(
            file=(tmp_path / name).as_uri() if site else name, indices=dict(r=cycle, c=index, z=0)
        )

    save("experiment", images=dict(primary="p.json", dots="d.json"), codebook="codebook.json")
    word = [dict(r=cycle, c=cycle, v=1.0) for cycle in range(3)]
    save("codebook", mappings=[dict(codeword=word, target="x")])
    for image in "pd":
        save(image, contents={f"fov_{site}": f"{image}{site}.json" for site in range(2)})
    for site in range(2):
        save(f"p{site}", tiles=[tile(site, r, c + 1, c) for r, c in np.ndindex(3, 4)])
        save(f"d{site}", tiles=[tile(site, 0, 0, 0)])
    experiment = open_experiment("experiment.json", "3=C,0=G,1=T,2=A")
    assert_pixels(experiment)
    assert experiment.codebook.barcodes == ["GTA"]
    (site, _) = open_experiment(".", "0=G,1=T,2=A,3=C,dots=anchor").sites
    assert (site.name, site.anchors) == ("fov_0", (True, False, False))
    np.testing.assert_array_equal(site.read_cycle(0)[4], PIXELS[0, 0, 0])


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-100])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "cycle 2 of site 2 has no file for the channel Cy5"),
        (lambda p: [f.unlink() for f in p.parent.glob("s2*c2*")], "cycle 2 of site 2 has no file"),
        (lambda p: tifffile.imwrite(p, np.zeros((40, 50))), "c2_Cy5.TIF is 50 x 40 pixels and"),
        (lambda path: path.write_text("no"), "cannot read image .*c2_Cy5.TIF"),
        (cut_short, "c2_Cy5.TIF: the file is cut short"),
    ],
)
def test_a_bad_file_is_named_before_any_work(tmp_path, damage, cause):
    pattern = write_planes((1, 2, 3))
    damage(tmp_path / "s2 [x]_c2_Cy5.TIF")
    with pytest.raises(InputError, match=cause):
        open_experiment(pattern, BY_NAME, "book.csv")


@pytest.mark.parametrize(
    ("pattern", "channels", "cause"),
    [
        (None, "Cy5=A,Cy7=C", "none shows G or T.*two-colour"),
        (None, "Cy5=AC,Cy7=AT", "two-colour chemistry is not supported"),
        (None, BY_NAME + ",x=A", "repeats a name or a base"),
        (None, BY_NAME + ",x=U", "is not NAME=BASE"),
        (None, BY_NAME.replace("Cy7", "Cy9"), "has the channel Cy9; the files have A594, Cy5"),
        (None, BY_NAME, "has 5 letters, but the cycles read as far as letter 10"),
        ("*_c{cycle}_{channel}.tif", BY_NAME, "are the same site, cycle and channel"),
        ("s{site} [x]_c{round}_{channel}.tif", BY_NAME, "has the field {round}"),
        ("s{site} [x]_c{cycle}_Cy5.tif", BY_INDEX, "has 1 channels.*no channel 3"),
        ("nothing{cycle}", BY_INDEX, "no file fits"),
    ],
)
def test_flags_that_do_not_fit(pattern, channels, cause):
    written = write_planes()
    with pytest.raises(InputError, match=cause):
        open_experiment(pattern or written, channels, "book.csv")


def test_masks_are_labels_of_the_right_size():
    flags = (write_planes((1, 2, 3)), BY_NAME, "book.csv")
    labels = np.zeros((40, 48), np.uint16)
    labels[:5], labels[20:] = 300, 7
    Image.fromarray(labels).save("m1.png")
    with pytest.raises(InputError, match="no cell mask for site 2"):
        open_experiment(*flags, cells="m{site}.png")
    Image.fromarray(labels > 0).save("m2.png")
    numbered, binary = (site.read_cells() for site in open_experiment(*flags, "m{site}.png").sites)
    assert (numbered == labels).all() and np.unique(binary).tolist() == [0, 1, 2]
    for mask, cause in (
        (labels[1:], "must fit its site"),
        (np.zeros((40, 48, 3), "u1"), "colours"),
    ):
        Image.fromarray(mask).save("m2.png")
        with pytest.raises(InputError, match=cause):
            open_experiment(*flags, cells="m{site}.png")
    np.save("1_seg.npy", dict(masks=labels))
    with pytest.raises(InputError, match="is a pickle, which is never loaded"):
        open_experiment(*flags, cells="{site}_seg.npy")


@pytest.mark.parametrize(
    ("cycles", "length", "given", "letters"),
    [
        ([0, 1, 2], 20, None, [0, 1, 2]),
        ([2, 3, 5], 20, None, [1, 2, 4]),
        ([2, 3, 5], 3, None, [0, 1, 2]),
        ([1, 2, 3], 3, [3, 2, 1], [2, 1, 0]),
    ],
)
def test_which_letter_a_cycle_shows(cycles, length, given, letters):
    assert letters_of(cycles, length, given) == letters


@given(
    st.text("ab é.+()[]?$^", max_size=5),
    st.text("AB1_-", min_size=1, max_size=4),
    st.integers(0, 99),
)
def test_a_pattern_finds_the_file_that_it_spells(tmp_path_factory, text, site, cycle):
    path = tmp_path_factory.mktemp("patterns") / f"x{text}{site}~{cycle:02}{text}.tif"
    path.touch()
    found = find_files(f"{path.parent}/x{text}{{site}}~{{cycle}}{text}.tif", ("site", "cycle"))
    assert found == [(dict(site=site, cycle=f"{cycle:02}"), path)]
