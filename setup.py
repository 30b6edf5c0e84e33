"""Ships configs/ inside the package. Everything else is in pyproject.toml."""

from setuptools import find_packages, setup

CONFIGS = [f"plpi_ext.configs{part}" for part in ("", "._base_", ".d2", ".segmentation", ".stock")]

setup(
    packages=[*find_packages(include=["plpi_ext*"]), *CONFIGS],
    package_dir={"plpi_ext": "plpi_ext", "plpi_ext.configs": "configs"},
    package_data={"plpi_ext": ["py.typed"], "plpi_ext.configs.d2": ["*.yaml"]},
)
