"""LiDAR scans: the topics of a bag, and folders of point clouds."""
