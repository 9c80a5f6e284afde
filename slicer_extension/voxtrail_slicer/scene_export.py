"""Saves the scene as a Slicer bundle."""

from voxtrail_slicer.operation_table import OperationTable

OPERATIONS: OperationTable = {}
