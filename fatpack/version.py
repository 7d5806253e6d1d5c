"""The version, apart from the package root so that lower layers can read it."""

VERSION = "0.2.0"
