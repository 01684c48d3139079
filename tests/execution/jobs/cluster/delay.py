"""Delays all that a node sends or receives, until standard input closes: `delay.py NODE SECONDS`.

Run it on the login host. Not every kernel has netem, so the frames pass through this process.
"""

import fcntl
import os
import select
import struct
import subprocess
import sys
import time
from collections import deque

TUNSETIFF, TAP_WITHOUT_HEADERS = 0x400454CA, 0x1002


def link(*words):
    subprocess.run(["ip", "link", *words], check=True)


def tap(name, bridge):
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH22x", name.encode(), TAP_WITHOUT_HEADERS))
    link("set", name, "master", bridge, "up")
    return descriptor


def relay(near, far, seconds):
    waiting = deque()
    while True:
        pause = max(0, waiting[0][0] - time.monotonic()) if waiting else None
        for ready in select.select([near, far, sys.stdin], [], [], pause)[0]:
            if ready is sys.stdin:
                return
            other = far if ready == near else near
            waiting.append((time.monotonic() + seconds, other, os.read(ready, 65536)))
        while waiting and waiting[0][0] <= time.monotonic():
            os.write(*waiting.popleft()[1:])


if __name__ == "__main__":
    node, seconds = sys.argv[1:]
    link("add", "name", "distant", "up", "type", "bridge")
    ends = tap("near", "eth0"), tap("far", "distant")
    link("set", node, "master", "distant")
    print("delaying", flush=True)
    try:
        relay(*ends, float(seconds))
    finally:
        link("set", node, "master", "eth0")
        link("delete", "distant")
