"""Better pseudo-labels from side evidence. Importing an adapter registers its components."""

__version__ = "0.5.0"
