"""The segmentation operations that are Slicer's own."""
