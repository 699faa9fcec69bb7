"""Stops a forked child at a chosen one of its changes to the disk."""

import itertools
import os
import signal
import sys
import traceback

EVENTS = ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir")
INTERRUPTED = 3


def killed_at(step, action, stop=signal.SIGKILL):
    """Runs `action` in a child that gets `stop` just before its step-th use of the disk."""
    pid = os.fork()
    if pid == 0:
        steps = itertools.count()

        def hook(event, arguments):
            reading = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if event in EVENTS and not reading and next(steps) == step:
                os.kill(os.getpid(), stop)

        try:
            sys.addaudithook(hook)
            action()
            os._exit(0)
        except KeyboardInterrupt:
            os._exit(INTERRUPTED)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, -signal.SIGKILL, INTERRUPTED)
    return code != 0
