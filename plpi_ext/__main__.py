"""`python -m plpi_ext`, and so `torchrun -m plpi_ext`, is the `plpi` command."""

from plpi_ext.cli.main import main

if __name__ == "__main__":
    main()
