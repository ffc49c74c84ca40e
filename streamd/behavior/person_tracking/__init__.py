"""Track individual people in a fixed, calibrated camera."""
