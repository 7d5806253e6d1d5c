"""What `port` would do to CUDA files, and what stands in its way."""
