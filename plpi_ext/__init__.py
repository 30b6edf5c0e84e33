"""Better pseudo-labels from side evidence. Import `plpi_ext.mmdet` to register the components."""

__version__ = "0.2.0"
