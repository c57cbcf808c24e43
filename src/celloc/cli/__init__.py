"""Thin subcommands; heavy imports are deferred."""
