"""Which image shows which base."""

from dataclasses import dataclass

from plpi_ext.core.barcodes import BASES
from plpi_ext.errors import InputError

ANCHOR, NUCLEI = "anchor", "nuclei"


def _is_index(name: str) -> bool:
    return name.removeprefix("-").isdecimal()


@dataclass(frozen=True)
class Channels:
    """The role of each channel, by its name as it was typed. A role is a base or `ANCHOR`."""

    roles: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> "Channels":
        """From `NAME=BASE,...`. Nuclei are accepted, and then left unread."""
        roles: dict[str, str] = {}
        for pair in filter(str.strip, text.split(",")):
            name, _, role = (part.strip() for part in pair.rpartition("="))
            role = role.upper() if len(role) == 1 else role.lower()
            if not name or role not in (*BASES, ANCHOR, NUCLEI):
                if len(role) == 2 and set(role.upper()) <= set(BASES):
                    raise InputError(f"channel {pair}: two-colour chemistry is not supported")
                raise InputError(
                    f"channel {pair!r} is not NAME=BASE, with BASE in A, C, G, T, anchor, nuclei"
                )
            if name.lower() in map(str.lower, roles) or (role != NUCLEI and role in roles.values()):
                raise InputError(f"channels {text}: {pair.strip()} repeats a name or a base")
            roles[name] = role
        missing = [base for base in BASES if base not in roles.values()]
        if missing:
            raise InputError(
                f"channels {text}: none shows {' or '.join(missing)}. Each base needs its own "
                "channel; two-colour chemistry and dark bases are not supported"
            )
        return cls({name: role for name, role in roles.items() if role != NUCLEI})

    @property
    def names(self) -> list[str]:
        """Those of A, C, G and T, and then the anchor's if there is one."""
        named = {role: name for name, role in self.roles.items()}
        return [named[role] for role in (*BASES, ANCHOR) if role in named]

    def indices(self, count: int, source: object) -> list[int]:
        """`names` as indices into the `count` channels of `source`."""
        for name in self.names:
            if not (_is_index(name) and -count <= int(name) < count):
                raise InputError(
                    f"{source} has {count} channels, numbered from 0, and no channel {name}"
                )
        indices = [int(name) % count for name in self.names]
        if len(set(indices)) < len(indices):
            raise InputError(f"{source} has {count} channels, so two indices mean the same one")
        return indices

    @property
    def bases_in_order(self) -> list[str]:
        """As a starfish codebook counts them: by index, or else in the order given."""
        names = [name for name, role in self.roles.items() if role != ANCHOR]
        if all(map(_is_index, names)):
            names.sort(key=int)
        return [self.roles[name] for name in names]

    def reordered(self, bases: str) -> str:
        """The text for these channels, if those given as A, C, G and T showed `bases`."""
        shown = dict(zip(BASES, bases, strict=True))
        return ",".join(f"{name}={shown.get(role, role)}" for name, role in self.roles.items())
