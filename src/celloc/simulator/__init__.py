"""Procedural scenes, an event sensor and a LiDAR."""
