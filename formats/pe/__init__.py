"""Windows DLLs and programs."""
