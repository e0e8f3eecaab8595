"""What a command shows to someone who is watching, and the key that they press."""

import _thread
import contextlib
import os
import signal
import subprocess
import termios
import threading


def on_a_terminal(args, **options):
    """Gives what it wrote to standard error."""
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    shown = b""
    with subprocess.Popen(args, stderr=terminal, **options) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            while data := os.read(screen, 4096):
                shown += data
    os.close(screen)
    assert process.returncode == 0, shown
    return shown.decode()


def heed_ctrl_c():
    """Run this in a new process. Tests in a background job ignore SIGINT, and it inherits that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextlib.contextmanager
def pressing_ctrl_c():
    """Presses it until the block ends: an interrupt is lost if it lands in a finalizer."""
    ended = threading.Event()

    def press():
        while not ended.wait(0.3):
            _thread.interrupt_main()

    # A test run that was started in the background ignores the signal.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    presser = threading.Thread(target=press)
    presser.start()
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        ended.set()
        presser.join()
        signal.signal(signal.SIGINT, inherited)
