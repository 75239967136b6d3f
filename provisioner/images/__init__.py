"""From a lock to an install script, a Dockerfile, an image and an offline bundle."""
