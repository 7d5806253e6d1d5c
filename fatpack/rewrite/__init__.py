"""Lay a changed file out, and put it in place safely."""
