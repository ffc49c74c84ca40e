"""A daemon under load from real RTSP streams, for the camera and soak benchmarks."""
