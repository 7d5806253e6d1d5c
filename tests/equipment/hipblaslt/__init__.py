"""hipBLASLt: Debian's on the mock GPU, and small installations that stand in for it."""
