import contextlib
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plpi_ext.errors import InputError
from plpi_ext.io.codebooks import make_codebook, read_calls, read_counts, read_entries
from plpi_ext.io.tables import csv_text

EXPECTED = {"ACGTA": "Actb", "TTGCA": "GATA", "GGGAC": "Cux2"}
CLEAN = "gene,barcode\nActb,ACGTA\nGATA,TTGCA\nCux2,GGGAC\n"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def save(content, name="book.csv"):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder / name

    return save


def book(path, letters=range(5)):
    read = make_codebook(read_entries(path), letters, path)
    return dict(zip(read.barcodes, read.names, strict=True))


@given(
    separator=st.sampled_from([",", ";", "\t", " ", ", ", "|"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    title=st.sampled_from(["", "Library 7, second try\n\n", "# made by hand\n"]),
    header=st.sampled_from([None, ["Name", "Code"], ["GENE SYMBOL", "sgRNA"], ["what", "which"]]),
    case=st.sampled_from([str.lower, str.upper]),
    swapped=st.booleans(),
    tail=st.sampled_from(["", "GGCCTTAAGGCCTTA"]),
)
def test_a_codebook_reads_alike_however_it_is_saved(
    saved, separator, newline, encoding, title, header, case, swapped, tail
):
    rows = [[name, case(barcode + tail)] for barcode, name in EXPECTED.items()]
    rows = [*([[f'"{cell}"' for cell in header]] if header else []), *rows, rows[0]]
    text = title + "\n".join(separator.join(row[:: -1 if swapped else 1]) for row in rows)
    assert book(saved(text.replace("\n", newline).encode(encoding))) == EXPECTED


@given(st.binary(max_size=60) | st.text('ACGT,;\n"x \0', max_size=60))
def test_any_file_gives_barcodes_or_one_clear_error(saved, content):
    for name in ("any.csv", "any.json"):
        with contextlib.suppress(InputError):
            assert all(set(code) <= set("ACGT") for code in book(saved(content, name), range(3)))


def test_barcodes_that_the_cycles_cannot_tell_apart_share_an_entry(saved):
    path = saved("a,ACGTA\nb,ACTTA\nc,GGGGC\n")
    assert book(path, [0, 1, 3, 4]) == {"ACTA": "a|b", "GGGC": "c"}
    assert book(saved("#N/A,ACGTA\n# old,GGGGC\n")) == {"ACGTA": "#N/A"}
    assert book(saved("acgta\nGGGGC\n")) == {"ACGTA": "ACGTA", "GGGGC": "GGGGC"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("GGGAC", "GGXYZ"), "line 4: the barcode 'GGXYZ' has letters other than"),
        ("a,ACGNA\nb,TTGCA\n", "line 1: the barcode 'ACGNA' has letters other than"),
        ("a,ACXYZ\nb,TTGCA\nc,TTGCC\n", "the barcode 'ACXYZ' has letters other than"),
        ("gene,barcode\na,ACXYZ\nb,TTGCA\nc,TTGCC\n", "line 2: the barcode 'ACXYZ'"),
        ("gene,barcode\na,12341\n", "no barcodes .* letters A, C, G and T"),
        (CLEAN + "Rorb,\n", "line 5: the barcode is missing"),
        (CLEAN + "Rorb,ACGT\n", "has 4 letters, but the cycles read as far as letter 5"),
        ("a,ACGTA,TTTTT\n", "several columns of sequences"),
        (b"PK\x03\x04", "save a workbook as CSV"),
        ("", "no barcodes"),
    ],
)
def test_a_bad_codebook_names_its_file_and_fault(saved, content, cause):
    with pytest.raises(InputError, match=f"book.csv.*{cause}"):
        book(saved(content))


def test_a_starfish_codebook_counts_the_channels_given(saved):
    word = [dict(r=cycle, c=channel, v=1) for cycle, channel in enumerate([0, 1, 2, 3])][::-1]
    path = saved(json.dumps(dict(mappings=[dict(codeword=word, target="x")])), "book.json")
    assert read_entries(path, "TGCA") == [("TGCA", "x")]
    word.append(dict(r=0, c=1, v=1))
    with pytest.raises(InputError, match="Two-colour chemistry"):
        read_entries(saved(json.dumps([dict(codeword=word, target="x")]), "book.json"))


def test_counts_are_summed_and_calls_keep_their_places(saved):
    counts = saved('Barcode;Count\nACGTAC;"1.200"\nACGTAG;3\nACNTAG;9\n')
    assert read_counts(counts, range(5)) == {"ACGTA": 1203}
    calls = read_calls(saved("i;j;barcode\n1,5;2;acgta\n3;4;\n"), [0, 1, 2, 4, 5])
    assert calls.to_dict("records") == [dict(y=1.5, x=2, barcode="ACGTA")]


def test_a_name_is_never_a_formula():
    table = pd.DataFrame(dict(name=["", "=1+1", "@x", "a-b"], y=[-1.5] * 4))
    assert csv_text(table).split() == ["name,y", ",-1.5", "'=1+1,-1.5", "'@x,-1.5", "a-b,-1.5"]


@pytest.mark.parametrize(
    ("file", "letters", "barcodes", "first", "decoys"),
    [
        ("iss-mousebrain/taglist.csv", 4, 50, ("AACG", "Adra1b"), 0),
        ("iss-cultured/HM/barcode_info.txt", 4, 2, ("AAGC", "AAGC"), 0),
        ("iss-screen-tables/pool10_design.csv", 11, 20445, ("ACGGTGATGCC", "RGPD5"), 0),
        ("iss-paper-tables/Codebook.csv", 9, 193, ("GCCGTTGTC", "ACTB"), 9),
        ("iss-paper-tables/CP228_Experimental_Codebook.csv", 9, 184, ("GCCGTTGTC", "ACTB"), 0),
    ],
)
def test_real_codebooks(real_data, file, letters, barcodes, first, decoys):
    read = make_codebook(read_entries(real_data / file), range(letters), file)
    assert (len(read.barcodes), len(read.decoys)) == (barcodes, decoys)
    assert (read.barcodes[0], read.names[0]) == first
