"""Language models: their rows of tokens, soft labels, students, methods and figures."""
