"""Runs in a sandbox of tests/network.test.ts, and prints what it could reach as JSON."""

import hashlib
import json
import os
import socket
import ssl
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor

tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=tls_context))


def fetch_url(url: str, data: "bytes | None" = None) -> bytes:
    return opener.open(url, data).read()


def find_proxy_address() -> "tuple[str, int]":
    """The only TCP port that listens in the sandbox's network."""
    rows = [line.split() for line in open("/proc/net/tcp")]
    return "127.0.0.1", next(int(row[1].split(":")[1], 16) for row in rows if row[3] == "0A")


def exchange_bytes(address: "tuple[str, int]", data: bytes, half_close: bool = False) -> bytes:
    with socket.create_connection(address) as connection:
        connection.sendall(data)
        if half_close:
            connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


def run_check(check: str) -> str:
    kind, _, target = check.partition(" ")
    try:
        if kind == "get":
            return fetch_url(target).decode()
        if kind == "ask":
            response = exchange_bytes(find_proxy_address(), f"GET http://{target}/ HTTP/1.0\r\n\r\n".encode())
            return response.split()[1].decode()
        if kind == "tunnel":
            request = f"CONNECT {target}:80 HTTP/1.0\r\n\r\nGET / HTTP/1.0\r\n\r\n"
            return exchange_bytes(find_proxy_address(), request.encode()).split()[1].decode()
        if kind == "download":
            return hashlib.sha256(fetch_url(target)).hexdigest()
        if kind == "upload":
            data = os.urandom(5 * 2**20)
            return str(fetch_url(target, data).decode() == hashlib.sha256(data).hexdigest())
        if kind == "echo":
            with ThreadPoolExecutor(40) as pool:
                payloads = [b"%d" % number * 1000 for number in range(530)]
                return str(
                    list(pool.map(lambda payload: exchange_bytes((target, 7000), payload, True), payloads)) == payloads
                )
        return subprocess.getoutput(target)
    except Exception:
        return "failed"


open("/tmp/cert.pem", "wb").write(fetch_url("http://files.example/cert.pem"))
tls_context.load_verify_locations("/tmp/cert.pem")
print(json.dumps({check: run_check(check) for check in json.load(open("checks.json"))}))
