"""Ships configs/ inside the package. Everything else is in pyproject.toml."""

from setuptools import find_packages, setup

CONFIGS = ["plpi_ext.configs", "plpi_ext.configs._base_", "plpi_ext.configs.segmentation"]

setup(
    packages=[*find_packages(include=["plpi_ext*"]), *CONFIGS],
    package_dir={"plpi_ext": "plpi_ext", "plpi_ext.configs": "configs"},
    package_data={"plpi_ext": ["py.typed"]},
)
