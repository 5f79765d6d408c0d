"""The command `ringfault` that pip installs. It becomes the program in the package's folder."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these signals, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "ringfault"), sys.argv)
