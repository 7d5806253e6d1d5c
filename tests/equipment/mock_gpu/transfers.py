"""Does the work of the HSA runtime's three built-in shaders, which copy and fill memory.

They are in no code object, and no kernel can be loaded without them.
"""

import struct

# Their arguments: the bounds of each phase of the work, then the thread count.
FILL = struct.Struct("<Q8xQ4sI")
ALIGNED_COPY = struct.Struct("<2Q48x2QI")
MISALIGNED_COPY = struct.Struct("<2Q16x2QI")


def transfer(memory, arguments_address, work_items):
    arguments = memory.read(arguments_address, ALIGNED_COPY.size)
    start, end, word, threads = FILL.unpack_from(arguments)
    if threads == work_items:
        memory.write(start, word * ((end - start) // len(word)))
        return
    for layout in (MISALIGNED_COPY, ALIGNED_COPY):
        source, destination, source_end, destination_end, threads = layout.unpack_from(arguments)
        aligned = (source - destination) % 4 == 0
        if aligned == (layout is ALIGNED_COPY) and threads == work_items:
            assert source_end - source == destination_end - destination
            memory.write(destination, memory.read(source, source_end - source))
            return
    raise AssertionError("a dispatch names no loaded kernel, and is neither a copy nor a fill")
