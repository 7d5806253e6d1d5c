"""PTX to cubins."""
