"""Ctrl-C, pressed in a way that works on every system."""

import _thread
import signal
import threading
import time
from contextlib import contextmanager


@contextmanager
def ctrl_c_after(cpu_seconds):
    """Presses it once the process has done so much work, however busy the machine is."""
    start, over = time.process_time(), threading.Event()

    def press():
        while not over.wait(0.01):
            if time.process_time() - start >= cpu_seconds:
                _thread.interrupt_main()
                return

    # A shell starts a background job with SIGINT ignored, and Python leaves it so.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    finger = threading.Thread(target=press)
    finger.start()
    try:
        yield
    finally:
        over.set()
        finger.join()
        signal.signal(signal.SIGINT, previous)
