"""The `potstill` command. Modules import what is slow inside functions, to keep `--help` quick."""
