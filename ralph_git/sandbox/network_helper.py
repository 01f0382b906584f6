"""Run in a new network namespace: sends it, and sockets that listen in it, over standard input."""

import os
import socket
import sys

if __name__ == "__main__":
    namespaces = [os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in ("net", "user")]
    listeners = [socket.create_server(("127.0.0.1", int(port))).detach() for port in sys.argv[1:]]
    socket.send_fds(socket.socket(fileno=0), [b"."], [*namespaces, *listeners])
