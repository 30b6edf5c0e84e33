"""The version that every stored format carries."""

from plpi_ext.errors import InputError


def refuse_newer(version: int, known: int, source: object) -> None:
    if version > known:
        raise InputError(
            f"{source} has format {version}, but this plpi_ext reads up to {known}; "
            "upgrade plpi_ext"
        )
