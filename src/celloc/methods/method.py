"""The names that methods written for celloc 0.1 import. There, every `Method` was a PyTorch module."""

from celloc.methods.base import Matches, NoPose, Prior, Sample, Solution
from celloc.methods.trainable import Batch
from celloc.methods.trainable import TrainableMethod as Method

__all__ = ["Batch", "Matches", "Method", "NoPose", "Prior", "Sample", "Solution"]
