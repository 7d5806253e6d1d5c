"""Containers that hold one image for each GPU."""
