"""Files of IMU samples."""
