"""General-purpose files, which can hold any kind of data: HDF5, NumPy, YAML and tables of text."""
