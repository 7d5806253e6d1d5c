"""The program's memory, as the GPU addresses it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Allocation:
    address: int
    size: int
    host_address: int  # It differs when the runtime has pinned the program's own memory.


class Memory:
    def __init__(self, link):
        self.allocations = {}  # By address.
        self.grid_barriers = {}  # On the chip. One of HIP's kernels sets them up for the next dispatch.
        self._link = link

    def allocation_at(self, address):
        return next(
            (each for each in self.allocations.values() if 0 <= address - each.address < each.size), None
        )

    def read(self, address, size):
        return self._link.read(self._host_address(address, size), size) if size else b""

    def write(self, address, data):
        if data:
            self._link.write(self._host_address(address, len(data)), data)

    def _host_address(self, address, size):
        allocation = self.allocation_at(address)
        if allocation is None or address + size > allocation.address + allocation.size:
            raise AssertionError(f"the GPU has no {size} bytes at {address:#x}")
        return allocation.host_address + address - allocation.address
