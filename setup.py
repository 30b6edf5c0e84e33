"""Ships configs/ inside the package. Everything else is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["plpi_ext*"]), "plpi_ext.configs", "plpi_ext.configs._base_"],
    package_dir={"plpi_ext": "plpi_ext", "plpi_ext.configs": "configs"},
    package_data={"plpi_ext": ["py.typed"]},
)
