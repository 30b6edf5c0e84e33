#!/usr/bin/env python
"""The same as `plpi train`."""

import sys

from plpi_ext.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
