"""The host's side of the protocol in library.cl, in the form that `--protocol` takes."""

import numpy as np

import gcnsim

ASKED, ANSWERED = 1, 2
FIELDS = [("tickets", "u4"), ("serving", "u4"), ("status", "u4"), ("site", "u4")]

mailbox = gcnsim.pin(np.zeros((), FIELDS))
symbols = {"mailbox": mailbox}


def reset(module, n):
    mailbox[()] = 0


def serve():
    """Answer the request that is waiting, if any, and return a list of what was asked."""
    if mailbox["status"] != ASKED:
        return []
    site = int(mailbox["site"])
    mailbox["status"] = ANSWERED
    return [site]
