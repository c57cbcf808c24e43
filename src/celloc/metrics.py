"""Scoring poses against true ones."""
