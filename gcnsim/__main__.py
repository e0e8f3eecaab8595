"""Run the `gcnsim` command as `python -m gcnsim`."""

from gcnsim.cli import main

main()
