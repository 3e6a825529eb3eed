"""Whoever runs the engine: a worker, or nobody."""

from potstill import protocol


class Host:
    """The host of an engine that runs alone. Shards and checkpoints stay in the job's folder."""

    def tell(self, message: protocol.Message) -> None:
        """Report something, without waiting."""

    def ask(self, message: protocol.Message) -> None:
        """Ask for a file, and wait until it is in the job's folder if the host has it."""
