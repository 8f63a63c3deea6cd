"""On PYTHONPATH, this stops and records every attempt of a Python process to leave the machine."""

import os
import socket
import sys


def fence(event, args):
    if event not in ("socket.connect", "socket.getaddrinfo"):
        return
    address = args[1] if event == "socket.connect" else args
    local = (None, "", "127.0.0.1", "::1", "localhost", socket.gethostname())
    if isinstance(address, tuple) and address[0] not in local:
        with open(os.environ["FENCE_LOG"], "a") as log:
            print(sys.argv[0], address[0], file=log)
        raise OSError("tests stay on this machine")


sys.addaudithook(fence)
