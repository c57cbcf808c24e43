"""Readers and writers, grouped by what the files hold. `read` is the way in."""
