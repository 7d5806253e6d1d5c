"""Device code for one GPU, made from device code for another."""
