import pytest

from plpi_ext.engine.config_files import load_config
from plpi_ext.errors import InputError


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3", 3),
        ("None", None),
        ("[a, b]", ["a", "b"]),
        ("['coffee cup', 'cat']", ["coffee cup", "cat"]),
        ("My Data/día 1", "My Data/día 1"),
        ("'a,b'", "a,b"),
    ],
)
def test_overrides_keep_their_spaces(tmp_path, text, value):
    (tmp_path / "small.py").write_text("block = dict(kept=1)")
    cfg = load_config(tmp_path / "small.py", [f"block.key={text}"])
    assert cfg.block == dict(kept=1, key=value)


def test_an_unknown_config_lists_the_shipped_ones():
    with pytest.raises(InputError, match=r"lost\.py does not exist.*pseco_plepi_cpu"):
        load_config("lost.py")
