"""The `gcnsim warm` command, which fills the machine-code cache."""

import click

from gcnsim.cli.output import example, json_option, say, say_json


@click.command(epilog=example("GCNSIM_CACHE_DIR=cache gcnsim warm"))
@json_option
def warm(as_json: bool) -> None:
    """Compile the whole simulator now, so that no launch has to.

    It takes a few minutes. GCNSIM_CACHE_DIR chooses where the code is kept.
    """
    # These are slow to import.
    from gcnsim.cli.units import all_units
    from gcnsim.engine.codegen import native
    from gcnsim.progress import progress_bar

    units, folder = all_units(), native.cache_folder()
    missing = [unit for unit in units if not native.is_cached(unit)]
    with progress_bar(total=len(missing), unit="part") as bar:
        for unit in missing:
            native.add_to_cache(unit)
            bar.update()
    if as_json:
        say_json({"folder": str(folder), "parts": len(units), "compiled": len(missing)})
    else:
        say(f"compiled {len(missing):,} of {len(units):,} parts; all are in {folder}")
