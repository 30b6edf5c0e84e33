"""The sequencing benchmarks."""
