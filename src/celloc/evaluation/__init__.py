"""The evaluation protocol, the paper's study and benchmarks."""
