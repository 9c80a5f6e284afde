"""The segmentation operations that are Slicer's own."""

from voxtrail_slicer.operation_table import OperationTable

OPERATIONS: OperationTable = {}
