"""Forwards a sandbox's connections and DNS lookups to Proctor, which applies the network policy.

It runs outside the sandbox's PID namespace and inside its network namespace, which has only a loopback device.
Given a second argument, it instead holds a bridge with that address, to which anchor.py connects Compose services.
orchestrator/sandbox/network/channels.ts is the other end of its stream. It runs on Python 3.6.
"""

import array
import contextlib
import errno
import ipaddress
import itertools
import json
import os
import queue
import socket
import struct
import sys
import threading
from typing import Callable, Dict, Optional, Tuple

READY, OPEN, DATA, END, CLOSE, CREDIT, LOOKUP = range(7)
HEADER = struct.Struct(">BII")
WINDOW_BYTES = 2**20
MAX_CONNECTIONS = 512
MAX_LOOKUPS = 256
SO_ORIGINAL_DST = 80
NETLINK_NETFILTER = 12
# Each name gets an address from 198.18.0.0/15, so that Proctor learns the host name of a connection.
RELAY_ADDRESS = socket.inet_aton("198.18.0.1")
HOST_NAME = b"sandbox"
MAX_NAMES = 2**17 - 3
BRIDGE_ADDRESS = sys.argv[2] if sys.argv[2:] else ""
BRIDGE_SOCKET = "/dev/shm/bridge"
BRIDGE_INDEX = 1000
SERVICE_DEVICE_INDEX = 999
IFLA_ADDRESS, IFLA_IFNAME, IFLA_MASTER, IFLA_LINKINFO, IFLA_NET_NS_FD = 1, 3, 10, 18, 28
RTA_DST, RTA_OIF, RTA_GATEWAY, RTA_PREFSRC = 1, 4, 5, 7

stdout_lock = threading.Lock()
id_counter = itertools.count(1)
connection_semaphore = threading.Semaphore(MAX_CONNECTIONS)
connections: Dict[int, "Connection"] = {}
lookups: Dict[int, Callable[[int], None]] = {}
addresses = {HOST_NAME: socket.inet_aton("127.0.0.1")}
names: Dict[bytes, bytes] = {}


def send_frame(kind: int, number: int, payload: bytes = b"") -> None:
    with stdout_lock:
        sys.stdout.buffer.write(HEADER.pack(kind, number, len(payload)) + payload)
        sys.stdout.buffer.flush()


def start_thread(target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, daemon=True)
    thread.start()
    return thread


def encode_attribute(kind: int, *parts: bytes) -> bytes:
    value = b"".join(parts)
    return struct.pack("HH", 4 + len(value), kind) + value + b"\0" * (-len(value) % 4)


def encode_message(kind: int, *parts: bytes, flags: int = 0x405) -> bytes:
    """Encodes a netlink request. The default flags are NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE."""
    body = b"".join(parts)
    return struct.pack("IHHII", 16 + len(body), kind, flags, 0, 0) + body


def encode_address(device: int, address: bytes, prefix_length: int) -> bytes:
    header = struct.pack("4BI", socket.AF_INET, prefix_length, 0, 0, device)
    return encode_message(20, header, encode_attribute(2, address))


def encode_route(*attributes: bytes, prefix_length: int = 0, scope: int = 0, kind: int = 1) -> bytes:
    header = struct.pack("8BI", socket.AF_INET, prefix_length, 0, 0, 254, 4, scope, kind, 0)
    return encode_message(24, header, *attributes)


def encode_link(index: int, name: bytes, is_up: bool = True) -> bytes:
    return struct.pack("HHiII", 0, 0, index, is_up, is_up) + encode_attribute(IFLA_IFNAME, name, b"\0")


def send_netlink_request(family: int, request: bytes, descriptor: Optional[int] = None) -> None:
    """`descriptor` is a netlink socket of another network namespace. It is closed."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, family, descriptor) as netlink_socket:
        netlink_socket.send(request)
        while True:
            try:
                (error,) = struct.unpack_from("i", netlink_socket.recv(65536, socket.MSG_DONTWAIT), 16)
            except BlockingIOError:
                return
            if error not in (0, -errno.EEXIST):
                raise OSError(-error, os.strerror(-error))


def build_redirect_rules(port: int, closed_port: int) -> bytes:
    """An nftables batch. DNS and TCP go to the relay, but TCP to a forbidden range goes to a port that refuses it."""

    def encode_int32(kind: int, value: int) -> bytes:
        return encode_attribute(kind, struct.pack(">i", value))

    def encode_expression(name: bytes, *fields: bytes) -> bytes:
        return encode_attribute(1, encode_attribute(1, name, b"\0"), encode_attribute(2, *fields))

    def match_value(value: bytes) -> bytes:
        return encode_expression(
            b"cmp", encode_int32(1, 1), encode_int32(2, 0), encode_attribute(3, encode_attribute(1, value))
        )

    def load_payload(header: int, offset: int, size: int) -> bytes:
        return encode_expression(
            b"payload", encode_int32(1, 1), encode_int32(2, header), encode_int32(3, offset), encode_int32(4, size)
        )

    def match_network(cidr: str) -> bytes:
        network = ipaddress.IPv4Network(cidr, strict=False)
        mask = [
            encode_attribute(4, encode_attribute(1, network.netmask.packed)),
            encode_attribute(5, encode_attribute(1, bytes(4))),
        ]
        masked = encode_expression(b"bitwise", encode_int32(1, 1), encode_int32(2, 1), encode_int32(3, 4), *mask)
        return load_payload(1, 16, 4) + masked + match_value(network.network_address.packed)

    def redirect_to_port(target: int) -> bytes:
        load_port = encode_expression(
            b"immediate", encode_int32(1, 1), encode_attribute(2, encode_attribute(1, struct.pack(">H", target)))
        )
        return load_port + encode_expression(b"redir", encode_int32(1, 1))

    protocol = encode_expression(b"meta", encode_int32(1, 1), encode_int32(2, 16))
    tcp, udp = (protocol + match_value(bytes([number])) for number in (socket.IPPROTO_TCP, socket.IPPROTO_UDP))
    accept_verdict = encode_expression(
        b"immediate", encode_int32(1, 0), encode_attribute(2, encode_attribute(2, encode_int32(1, 1)))
    )
    rules = [
        *([match_network(BRIDGE_ADDRESS + "/24") + accept_verdict] if BRIDGE_ADDRESS else []),
        udp + load_payload(2, 2, 2) + match_value(struct.pack(">H", 53)) + redirect_to_port(53),
        *(match_network(cidr) + accept_verdict for cidr in ("127.0.0.0/8", socket.inet_ntoa(RELAY_ADDRESS))),
        *(tcp + match_network(cidr) + redirect_to_port(closed_port) for cidr in sys.argv[1].split()),
        tcp + redirect_to_port(port),
    ]
    batch = struct.pack(">BBH", 0, 0, 10)
    table = struct.pack(">BBH", socket.AF_INET, 0, 0) + encode_attribute(1, b"relay\0")
    # The prerouting hook for packets from the bridge, or else the output hook.
    hook = encode_attribute(4, encode_int32(1, 0 if BRIDGE_ADDRESS else 3), encode_int32(2, -100))
    return (
        encode_message(0x10, batch, flags=1)
        + encode_message(0xA00, table)
        + encode_message(0xA03, table, encode_attribute(3, b"out\0"), hook, encode_attribute(7, b"nat\0"))
        + b"".join(
            encode_message(0xA06, table, encode_attribute(2, b"out\0"), encode_attribute(4, rule), flags=0xC05)
            for rule in rules
        )
        + encode_message(0x11, batch, flags=1)
    )


def enable_capture(port: int, closed_port: int) -> bool:
    """Redirects every outgoing TCP connection to `port`. Returns False if the kernel rejects the rules."""
    device = socket.if_nametoindex("lo")
    route = encode_route(
        encode_attribute(RTA_OIF, struct.pack("I", device)), encode_attribute(RTA_PREFSRC, RELAY_ADDRESS), scope=253
    )
    try:
        send_netlink_request(NETLINK_NETFILTER, build_redirect_rules(port, closed_port))
        if not BRIDGE_ADDRESS:
            send_netlink_request(socket.NETLINK_ROUTE, encode_address(device, RELAY_ADDRESS, 32) + route)
    except OSError:
        return False
    return True


def connect_service(settings: bytes, namespace: int, netlink_descriptor: int) -> None:
    """Adds a veth pair from the bridge to `namespace`, and configures that end through its netlink socket."""
    link = json.loads(settings.decode())
    address = socket.inet_aton(link["address"])
    peer = encode_link(SERVICE_DEVICE_INDEX, b"eth0", is_up=False)
    peer += encode_attribute(IFLA_NET_NS_FD, struct.pack("I", namespace))
    veth = encode_message(
        16,
        encode_link(BRIDGE_INDEX + address[3], b"veth%d" % address[3]),
        encode_attribute(IFLA_MASTER, struct.pack("I", BRIDGE_INDEX)),
        encode_attribute(IFLA_LINKINFO, encode_attribute(1, b"veth\0"), encode_attribute(2, encode_attribute(1, peer))),
    )
    send_netlink_request(socket.NETLINK_ROUTE, veth)
    request = encode_message(16, encode_link(SERVICE_DEVICE_INDEX, b"eth0"))
    request += encode_address(SERVICE_DEVICE_INDEX, address, 24)
    for blocked in link["unreachable"]:
        request += encode_route(encode_attribute(RTA_DST, socket.inet_aton(blocked)), prefix_length=32, kind=7)
    if BRIDGE_ADDRESS not in link["unreachable"]:
        request += encode_route(encode_attribute(RTA_GATEWAY, socket.inet_aton(BRIDGE_ADDRESS)))
    send_netlink_request(socket.NETLINK_ROUTE, request, netlink_descriptor)


def serve_anchors(listener: socket.socket) -> None:
    while True:
        with listener.accept()[0] as anchor, contextlib.suppress(OSError, IndexError):
            settings, ancillary_data, _, _ = anchor.recvmsg(65536, socket.CMSG_SPACE(8))
            try:
                connect_service(settings, *array.array("i", ancillary_data[0][2]))
                anchor.send(b"connected")
            except OSError as error:
                anchor.send(str(error).encode())


def start_bridge() -> None:
    # Without a fixed hardware address, the bridge would take that of each new port.
    bridge = encode_message(
        16,
        encode_link(BRIDGE_INDEX, b"bridge"),
        encode_attribute(IFLA_ADDRESS, b"\2\0\0\0\0\1"),
        encode_attribute(IFLA_LINKINFO, encode_attribute(1, b"bridge\0")),
    )
    address = encode_address(BRIDGE_INDEX, socket.inet_aton(BRIDGE_ADDRESS), 24)
    send_netlink_request(socket.NETLINK_ROUTE, bridge + address)
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(BRIDGE_SOCKET)
    listener.listen(socket.SOMAXCONN)
    start_thread(lambda: serve_anchors(listener))


class Connection:
    """Each side has at most WINDOW_BYTES unacknowledged, so one connection cannot block another."""

    def __init__(self, client: socket.socket, target: bytes) -> None:
        self.client = client
        self.number = next(id_counter)
        self.frame_queue: "queue.Queue[Tuple[int, bytes]]" = queue.Queue()
        self.condition = threading.Condition()
        self.credit = WINDOW_BYTES
        self.closing = False
        connections[self.number] = self
        send_frame(OPEN, self.number, target)
        start_thread(self.serve_connection)

    def handle_frame(self, kind: int, payload: bytes) -> None:
        if kind == CREDIT:
            with self.condition:
                self.credit += int.from_bytes(payload, "big")
                self.condition.notify()
        else:
            self.frame_queue.put((kind, payload))

    def forward_to_host(self) -> None:
        try:
            while True:
                with self.condition:
                    self.condition.wait_for(lambda: self.credit > 0 or self.closing)
                data = self.client.recv(2**18)
                if self.closing:
                    return
                with self.condition:
                    self.credit -= len(data)
                send_frame(DATA if data else END, self.number, data)
                if not data:
                    return
        except OSError:
            self.frame_queue.put((CLOSE, b""))

    def forward_to_client(self) -> bool:
        """Returns whether END was received before CLOSE."""
        complete, forwarded_bytes = False, 0
        while True:
            kind, data = self.frame_queue.get()
            if kind == CLOSE:
                return complete
            if kind == END:
                self.client.shutdown(socket.SHUT_WR)
                complete = True
                continue
            self.client.sendall(data)
            forwarded_bytes += len(data)
            if forwarded_bytes >= WINDOW_BYTES // 4:
                send_frame(CREDIT, self.number, struct.pack(">I", forwarded_bytes))
                forwarded_bytes = 0

    def serve_connection(self) -> None:
        upload_thread = start_thread(self.forward_to_host)
        with contextlib.suppress(OSError):
            if not self.forward_to_client():
                # Send a TCP reset, so that a truncated download does not appear complete.
                self.client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        with self.condition:
            self.closing = True
            self.condition.notify()
        with contextlib.suppress(OSError):
            self.client.shutdown(socket.SHUT_RD)
        upload_thread.join()
        self.client.close()
        del connections[self.number]
        send_frame(CLOSE, self.number)
        connection_semaphore.release()


def get_original_destination(client: socket.socket) -> bytes:
    """Returns HOST:PORT for a captured connection, and empty bytes for a connection to the proxy."""
    with contextlib.suppress(OSError):
        port, address = struct.unpack_from(">2xH4s", client.getsockopt(socket.SOL_IP, SO_ORIGINAL_DST, 16))
        if address[0] != 127 and socket.inet_ntoa(address) != BRIDGE_ADDRESS:
            return b"%s:%d" % (names.get(address) or socket.inet_ntoa(address).encode(), port)
    return b""


def accept_connections(listener: socket.socket) -> None:
    while connection_semaphore.acquire():
        try:
            client, _ = listener.accept()
        except OSError:
            connection_semaphore.release()
            continue
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        Connection(client, get_original_destination(client))


def get_synthetic_address(name: bytes) -> bytes:
    if name not in addresses:
        addresses[name] = struct.pack(">I", int.from_bytes(RELAY_ADDRESS, "big") + 1 + len(addresses) % MAX_NAMES)
        names[addresses[name]] = name
    return addresses[name]


def handle_dns_query(server: socket.socket) -> None:
    query, client = server.recvfrom(512)
    labels, end = [], 12
    while query[end]:
        labels.append(query[end + 1 : end + 1 + query[end]])
        end += 1 + query[end]
    name, is_ipv4_query = b".".join(labels).lower(), query[end + 1 : end + 3] == b"\0\1"

    def send_answer(status: int) -> None:
        found = is_ipv4_query and status == 0
        record = struct.pack(">HHHIH", 0xC00C, 1, 1, 60, 4) + get_synthetic_address(name) if found else b""
        header = query[:2] + struct.pack(">5H", 0x8180 | status, 1, found, 0, 0)
        server.sendto(header + query[12 : end + 5] + record, client)

    if not is_ipv4_query or name == HOST_NAME:
        send_answer(0)
    elif len(lookups) < MAX_LOOKUPS:
        number = next(id_counter)
        lookups[number] = send_answer
        send_frame(LOOKUP, number, name)


def serve_dns(server: socket.socket) -> None:
    while True:
        with contextlib.suppress(OSError, IndexError):
            handle_dns_query(server)


def main() -> None:
    threading.stack_size(2**18)
    if BRIDGE_ADDRESS:
        start_bridge()
    local_address = BRIDGE_ADDRESS or "127.0.0.1"
    listener = socket.socket()
    listener.bind((local_address, 0))
    listener.listen(socket.SOMAXCONN)
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind((local_address, 53))
    # Docker shares this file with the sandbox. Podman leaves the image's own, whose server is captured.
    with contextlib.suppress(OSError), open("/etc/resolv.conf", "w") as resolver_config:
        resolver_config.write("nameserver 127.0.0.1\n")
    port = listener.getsockname()[1]
    closed_socket = socket.socket()
    closed_socket.bind((local_address, 0))
    send_frame(
        READY, 0, json.dumps({"port": port, "captures": enable_capture(port, closed_socket.getsockname()[1])}).encode()
    )
    start_thread(lambda: accept_connections(listener))
    start_thread(lambda: serve_dns(server))
    read = sys.stdin.buffer.read
    for header in iter(lambda: read(HEADER.size), b""):
        kind, number, size = HEADER.unpack(header)
        payload = read(size)
        if kind == LOOKUP:
            with contextlib.suppress(OSError):
                lookups.pop(number)(payload[0])
            continue
        connection = connections.get(number)
        if connection:
            connection.handle_frame(kind, payload)
    os._exit(0)


main()
