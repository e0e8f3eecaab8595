"""The `gcnsim warm` command, which fills the machine-code cache."""

import click

from gcnsim.cli.output import example, json_option, say, say_json


@click.command(epilog=example("GCNSIM_CACHE_DIR=cache gcnsim warm"))
@json_option
def warm(as_json: bool) -> None:
    """Compile the whole simulator now, so that no launch has to.

    It takes a minute or two, on all cores. GCNSIM_CACHE_DIR chooses where the code is kept.
    """
    # These are slow to import.
    from gcnsim.cli.units import all_units
    from gcnsim.engine.codegen import native

    units, folder = all_units(), native.cache_folder()
    compiled = native.fill_cache(units)
    if as_json:
        say_json({"folder": str(folder), "parts": len(units), "compiled": compiled})
    else:
        say(f"compiled {compiled:,} of {len(units):,} parts; all are in {folder}")
