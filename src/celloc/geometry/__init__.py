"""Poses, trajectories and cameras."""
