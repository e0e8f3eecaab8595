"""Runs many hostile cases, in a process whose crash or hang is survived and named by its seed.

    python -m tests.hostile objects --count 100000
    python -m tests.hostile programs --count 100000
    python -m tests.hostile requests --count 10000

`--first SEED --count 1` repeats a case. With a cold cache, a case's time includes compiling.
"""

import faulthandler
import multiprocessing
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

import click

from tests.hostile import objects, programs, requests
from tests.hostile.outcomes import Trial

_CASES = {"objects": objects.case, "programs": programs.case, "requests": requests.case}
_SLOW = 4  # seconds; collecting garbage can take half of that
_BATCH = 500  # cases between reports from the worker


def _work(case, seeds, patience, current, pipe):
    trial = Trial()
    # The timer counts CPU time, so that a busy machine causes no false alarm.
    faulthandler.enable(sys.__stderr__)
    faulthandler.register(signal.SIGPROF, sys.__stderr__, chain=True)
    for seed in seeds:
        current.value, started = seed, time.process_time()
        signal.setitimer(signal.ITIMER_PROF, patience)
        try:
            trial.run(case, seed)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            pipe.send(f"seed {seed}: {error!r:.200} at {Path(frame.filename).name}:{frame.lineno}")
            if len(seeds) == 1:
                traceback.print_exc()
        seconds = time.process_time() - started
        trial.tally["CPU seconds"] += seconds
        if seconds > _SLOW:
            trial.tally[f"CPU seconds of the slow seed {seed}"] = seconds
        if seed % _BATCH == 0 or seed == seeds[-1]:
            pipe.send(trial.tally)
            trial.tally.clear()


def failures(case, seeds, patience, tally):
    """Describes each failure. A crash loses the tally of the cases just before it."""
    while seeds:
        ours, theirs = multiprocessing.Pipe(duplex=False)
        current = multiprocessing.RawValue("q", seeds[0])
        worker = multiprocessing.get_context("fork").Process(
            target=_work, args=(case, seeds, patience, current, theirs)
        )
        worker.start()
        theirs.close()
        try:
            while True:
                if isinstance(message := ours.recv(), str):
                    yield message
                else:
                    tally.update(message)
        except EOFError:
            worker.join()
        finally:
            worker.kill()  # if the caller has seen enough
        if not worker.exitcode:
            return
        if worker.exitcode == -signal.SIGPROF:
            yield f"seed {current.value}: hang, for {patience} CPU seconds"
        else:
            yield f"seed {current.value}: crash, with status {worker.exitcode}"
        seeds = range(current.value + 1, seeds.stop)


@click.command(help=__doc__)
@click.argument("kind", type=click.Choice(list(_CASES)))
@click.option("--count", default=1000, show_default=True, help="Cases to run.")
@click.option("--first", default=0, show_default=True, help="The first one's seed.")
@click.option("--patience", default=120.0, show_default=True, help="CPU seconds that make a hang.")
def main(kind, count, first, patience):
    tally, failed = Counter(), 0
    for failure in failures(_CASES[kind], range(first, first + count), patience, tally):
        click.echo(failure)
        failed += 1
    for name, total in sorted(tally.items()):
        click.echo(f"{round(total):>12,}  {name}")
    click.echo(f"{failed:>12,}  failed")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    main()
