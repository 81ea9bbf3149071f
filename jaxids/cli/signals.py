"""Stop in time when a scheduler asks."""

import os
import signal
import socket
import threading
import time

# Slurm and cloud hosts kill 30 seconds after they warn.
_GRACE_SECONDS = 20.0


def stop_on_sigterm(grace_seconds: float = _GRACE_SECONDS) -> None:
    """Make SIGTERM stop the process as Ctrl-C does, and end it if that takes too long.

    Python runs a handler only between its own steps, so a long compilation or an SVM's fit would
    outlast the warning. A run's files are safe against an exit at any moment.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach())

    def watch() -> None:
        while signal.SIGTERM not in receiver.recv(64):
            pass
        time.sleep(grace_seconds)
        try:
            os.write(2, b"Stopped in the middle of a step. `jaxids resume RUN` goes on.\n")
        finally:
            os._exit(128 + signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
