"""Recordings and trajectory files through the pipeline, into files."""
