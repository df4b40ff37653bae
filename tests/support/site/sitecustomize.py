"""Refuses every address but loopback. Python loads this in each process that the tests start."""

import ipaddress
import socket
import sys


class NotLoopback(OSError):
    pass


def check_host(host):
    if isinstance(host, bytes):
        host = host.decode()
    if host in (None, "", "localhost"):
        return
    try:
        if ipaddress.ip_address(host).is_loopback:
            return
    except ValueError:
        pass
    raise NotLoopback(f"tests may talk to loopback only, not to {host}")


def audit(event, args):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        sock, address = args
        if address is not None and sock.family in (socket.AF_INET, socket.AF_INET6):
            check_host(address[0])
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        check_host(args[0])


sys.addaudithook(audit)
