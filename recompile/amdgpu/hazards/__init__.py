"""What each destination does not interlock or gets wrong, and the code that answers it."""
