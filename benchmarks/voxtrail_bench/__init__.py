"""Benchmark suites, scorers and reports. Used through `voxtrail bench`; nothing here is public."""
