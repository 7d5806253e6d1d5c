"""What programs and files from the released version rely on."""
