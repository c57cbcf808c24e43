"""Finding the camera in a region of any size, up to the whole map."""
