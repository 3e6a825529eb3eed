"""Readers for the file formats that users send. Each streams, and raises only `InputError`."""
