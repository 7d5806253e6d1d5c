"""The outside programs and libraries that fatpack drives."""
