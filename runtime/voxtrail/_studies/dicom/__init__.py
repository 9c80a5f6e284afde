"""From DICOM files to series: `header`, then `frames`, `stacks` and `series`; later `pixels`."""
