"""How the relay reaches a server on a guest's ::1, through the forwarder in the guest.

The relay sends the server's port in two bytes, and reads one. After CONNECTED, the connection is the server's.
"""

ADDRESS = ("127.0.0.1", 1)  # in the guest. The port is tcpmux's, which did the same and which nothing else takes
CONNECTED = b"+"
NOTHING_LISTENS = b"-"
