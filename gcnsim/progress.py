"""Show progress bars, on a terminal only, and erase them when the work is done."""

import multiprocessing
from typing import Any, NoReturn

from tqdm import tqdm


def progress_bar(**options: Any) -> "tqdm[NoReturn]":
    is_worker = multiprocessing.current_process().name != "MainProcess"  # it shares a terminal
    return tqdm(leave=False, disable=is_worker or None, **options)
