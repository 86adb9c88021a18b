"""Choosing ports."""

import socket


def free_port(usual: int) -> int:
    """`usual` if nothing listens there on loopback, otherwise any free port."""
    try:
        server = socket.create_server(("127.0.0.1", usual))
    except OSError:
        server = socket.create_server(("127.0.0.1", 0))
    with server:
        return server.getsockname()[1]
