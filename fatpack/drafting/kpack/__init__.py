"""Carry out each command on kpack archives, of which one may serve several libraries."""
