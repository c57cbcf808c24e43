"""A run over files: inputs, outputs and diagnosis."""
