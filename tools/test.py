#!/usr/bin/env python
"""The same as `plpi test`."""

import sys

from plpi_ext.cli.main import main

if __name__ == "__main__":
    main(["test", *sys.argv[1:]])
