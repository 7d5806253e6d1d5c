"""kpack: AMD's way of keeping a library's kernels outside it, in one archive for each GPU."""

MAGIC, SUFFIX = b"KPAK", ".kpack"  # Of an archive.
