"""Samples with true poses, for training and evaluation."""
