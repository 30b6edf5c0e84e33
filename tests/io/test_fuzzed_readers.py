"""Damage to a sound file gives a sound result or one clear error, and never a crash."""

import contextlib
import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from plpi_ext.core.centre_lines import heatmap
from plpi_ext.errors import InputError
from plpi_ext.io.centre_lines import read_centre_lines
from plpi_ext.io.codebooks import make_codebook, read_calls, read_counts, read_entries
from plpi_ext.io.patterns import find_files

LITTER = st.sampled_from(
    [*"\n\r\t ,;|\"'#-.09Nx\0é{}[]*?/\\:", "", "1e999", "1e12", "-1", "nan", "null", "[]", "ACGT"]
)
often = settings(max_examples=300)


@st.composite
def damaged(draw, text):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(LITTER) + text[start + draw(st.integers(0, 4)) :]
    return text


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    (folder / "A1_c02_G.tif").touch()
    return folder


@contextlib.contextmanager
def saved(path, text):
    path.write_text(text, encoding="utf-8")
    try:
        yield path
    except InputError as error:
        assert path.name in str(error)


CHAIN = "".join(f"{n} 2 {n} 4 5 1 {n - 1 or -1}\n" for n in range(1, 13))
TABLE = "branch,x,y,z\n" + "".join(f"a,{n},4,5\n" for n in range(12))


@often
@given(st.tuples(st.just("a.swc"), damaged(CHAIN)) | st.tuples(st.just("a.csv"), damaged(TABLE)))
def test_centre_lines(folder, file):
    with saved(folder / file[0], file[1]) as path:
        lines = read_centre_lines(path, (16, 16, 16))
        assert (np.abs(lines.points) <= 32).all() and lines.parents.max() < len(lines.points)
        assert heatmap(lines, (16, 16, 16), 1.5).any()


WORDS = [[dict(r=r, c=(r + n) % 4, v=1) for r in range(3)] for n in range(2)]
STARFISH = json.dumps([dict(codeword=word, target=f"t{n}") for n, word in enumerate(WORDS)])
BOOK = "gene,barcode,count,y,x\na,ACGTA,3,1.5,2\nb,TTGCA,10,4,4\nc,GGGAC,0,7,9\n"


@often
@given(st.tuples(st.just("b.json"), damaged(STARFISH)) | st.tuples(st.just("b.csv"), damaged(BOOK)))
def test_codebooks(folder, file):
    with saved(folder / file[0], file[1]) as path:
        book = make_codebook(read_entries(path), range(3), path)
        assert all(len(code) == 3 and set(code) <= set("ACGT") for code in book.barcodes)
        assert len(set(book.barcodes)) == len(book.names) and all(book.names)


@often
@given(damaged(BOOK))
@example(BOOK.replace("10,4", "1e999,1e999"))
def test_counts_and_calls(folder, text):
    with saved(folder / "c.csv", text) as path:
        assert all(0 <= count < np.inf for count in read_counts(path, range(5)).values())
    with saved(folder / "c.csv", text) as path:
        assert np.isfinite(read_calls(path, range(5))[["y", "x"]].to_numpy(float)).all()


@often
@given(damaged("{well}_c{cycle}_{channel}.tif"))
def test_patterns(folder, pattern):
    with contextlib.suppress(InputError):
        for fields, path in find_files(f"{folder}/{pattern}", ("well", "cycle", "channel")):
            assert path.exists() and all(value in path.name for value in fields.values())
            assert fields.get("cycle", "0").isdecimal()


def test_a_point_far_outside_is_named(folder):
    (folder / "far.swc").write_text(CHAIN + "13 2 1e12 4 5 1 12\n")
    with pytest.raises(InputError, match="line 13: the point lies outside"):
        read_centre_lines(folder / "far.swc", (16, 16, 16))


@pytest.mark.parametrize("channel", [-1, 4, 0.5])
def test_a_starfish_channel_that_is_no_index_is_refused(folder, channel):
    (folder / "odd.json").write_text(STARFISH.replace('"c": 2', f'"c": {json.dumps(channel)}'))
    with pytest.raises(InputError, match="not a starfish codebook"):
        read_entries(folder / "odd.json")
