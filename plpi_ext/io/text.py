"""Text files in any encoding."""

from pathlib import Path

from charset_normalizer import from_bytes

from plpi_ext.errors import InputError

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_text(path: str | Path) -> str:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    text = from_bytes(content).best()
    if text is None or content.startswith(_WORKBOOKS):
        raise InputError(f"{path} is not text; save a workbook as CSV first")
    return str(text)
