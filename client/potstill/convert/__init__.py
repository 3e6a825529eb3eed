"""Turns a model that its owner trusts into a teacher, on the owner's machine, and checks it."""
