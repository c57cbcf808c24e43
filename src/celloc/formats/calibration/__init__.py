"""Files of intrinsics and extrinsics."""
