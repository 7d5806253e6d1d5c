"""The test's end of the socket pair to the mock driver. `driver/link.c` is the other end."""

import enum
import struct

MESSAGE = struct.Struct("<4Q")  # kind, address, size, detail


class Kind(enum.IntEnum):
    ALLOCATED = 0  # address: as the GPU sees it; detail: as the program does
    FREED = 1
    LOADED = 2  # address and size: the code object file; detail: what is added to its addresses
    DISPATCH = 3  # address and size: the packet; detail: the queue
    READ = 4
    WRITE = 5
    DONE = 6


class Link:
    def __init__(self, connection):
        self._connection = connection
        self._incoming = connection.makefile("rb")

    def events(self):
        """The driver's messages until the program ends. The driver waits while each one is handled."""
        while message := self._incoming.read(MESSAGE.size):
            kind, address, size, detail = MESSAGE.unpack(message)
            yield Kind(kind), address, size, detail
            self._connection.sendall(MESSAGE.pack(Kind.DONE, 0, 0, 0))

    def read(self, address, size):
        self._connection.sendall(MESSAGE.pack(Kind.READ, address, size, 0))
        data = self._incoming.read(size)
        if len(data) != size:
            raise ConnectionError(f"the program ended while {size} bytes were read at {address:#x}")
        return data

    def write(self, address, data):
        self._connection.sendall(MESSAGE.pack(Kind.WRITE, address, len(data), 0) + data)
