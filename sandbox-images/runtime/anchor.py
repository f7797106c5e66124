"""PID 1 of the namespaces that one Compose service joins. The kernel kills a sidecar when this process exits.

It hands its network namespace to relay.py, which connects it to the other services. It runs on Python 3.6.
"""

import array
import contextlib
import os
import signal
import socket
import sys

BRIDGE_SOCKET = "/dev/shm/bridge"


def connect_to_bridge(link_settings: str, name_server: str) -> None:
    netlink_socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
    descriptors = array.array("i", [os.open("/proc/self/ns/net", os.O_RDONLY), netlink_socket.fileno()])
    with netlink_socket, socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as relay:
        relay.connect(BRIDGE_SOCKET)
        relay.sendmsg([link_settings.encode()], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptors)])
        reply = relay.recv(1024).decode()
    if reply != "connected":
        sys.exit("the relay cannot create a veth device: " + reply)
    with contextlib.suppress(OSError), open("/etc/resolv.conf", "w") as resolver_config:
        resolver_config.write("nameserver " + name_server + "\n")


def main() -> None:
    # PID 1 receives only the signals that it handles, and adopts the sidecar's orphaned processes.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    if sys.argv[1:]:
        connect_to_bridge(*sys.argv[1:])
    print("ready", flush=True)
    # Each line requests the listening TCP ports. The input ends when Proctor exits.
    for _ in sys.stdin:
        rows = []
        for path in ("/proc/net/tcp", "/proc/net/tcp6"):
            with contextlib.suppress(OSError), open(path) as table:
                rows += [line.split() for line in table]
        print(*(int(row[1][-4:], 16) for row in rows if row[3] == "0A"), flush=True)


main()
