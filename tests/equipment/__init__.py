"""What the tests measure with: real packages, outside judges and fixtures."""
