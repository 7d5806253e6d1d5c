"""The bodies of the functions that do more than call HIP's. `table.toml` names each."""
