"""Choosing ports."""

import socket

DASHBOARD_PORT, MLFLOW_PORT = 8265, 5000


def listen(preferred: int) -> socket.socket:
    """On loopback: at `preferred` if that is free, otherwise at any free port."""
    try:
        return bind("127.0.0.1", preferred)
    except OSError:
        return bind("127.0.0.1", 0)


def free_port(preferred: int) -> int:
    with listen(preferred) as listener:
        return listener.getsockname()[1]


def bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=2048)
    # Connections inherit this; without it a reply in two writes waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
