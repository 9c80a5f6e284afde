"""The operation that saves Slicer's scene."""
