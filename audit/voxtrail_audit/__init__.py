"""Write, read, seal and verify trajectories."""
