"""The host's side of the protocols in mailboxes.hip."""

import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import gcnsim
from tests.support.kernels import built

SOURCE = Path(__file__).with_suffix(".hip")
ASKED, ANSWERED = 1, 2
SLOT = np.dtype([(name, "u4") for name in ("turn", "status", "question", "answer")])
MAILBOX = np.dtype([("tickets", "u4"), ("serving", "u4"), ("unused", "u4", 2), ("slots", SLOT, 4)])


def new_mailbox():
    return gcnsim.pin(np.zeros((), MAILBOX))


def module_with(mailbox, *options):
    code = built(SOURCE.read_text(), ".hip", "-Wl,-z,undefs", *options)
    return gcnsim.load(code, symbols={"mailbox": mailbox})


def answers(waves, calls):
    """What each wave has, after asking `calls` times for 3 * x + 1."""
    return [(3**calls * wave + (3**calls - 1) // 2) % 2**32 for wave in range(waves)]


@contextmanager
def host(mailbox, *, relays=False, delay=0.0, late=0.0, batch=1):
    """Answer on a thread, and yield the list of questions. Times are in seconds."""
    questions, done, slots = [], threading.Event(), mailbox["slots"]

    def serve():
        done.wait(late)
        while not done.wait(1e-5):
            asked = np.flatnonzero(slots["status"] == ASKED)
            for n in asked if len(asked) >= batch else ():
                time.sleep(delay)
                questions.append(question := int(slots["question"][n]))
                slots["answer"][n] = (3 * question + 1) % 2**32
                slots["status"][n] = ANSWERED
            if relays and slots["turn"][0]:
                slots["turn"][0] = 0
                mailbox["serving"] += 1

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield questions
    finally:
        done.set()
        thread.join()
