"""Volume and position as SimpleITK and plain pydicom find them."""

import numpy as np
import SimpleITK as sitk

FLIP = np.array([-1, -1, 1])


def volume_and_centroid(mask):
    """Millilitres and RAS, of a SimpleITK label image."""
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(mask)
    return [shapes.GetPhysicalSize(1) / 1000, *(shapes.GetCentroid(1) * FLIP)]


def segment_volume_and_centroid(segmentation, number):
    shared = segmentation.SharedFunctionalGroupsSequence[0]
    measures = shared.PixelMeasuresSequence[0]
    along_row, down_column = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))
    frames = segmentation.pixel_array.reshape(-1, segmentation.Rows, segmentation.Columns)
    points_lps = []
    for groups, pixels in zip(segmentation.PerFrameFunctionalGroupsSequence, frames, strict=True):
        identification = groups.get("SegmentIdentificationSequence") or shared.SegmentIdentificationSequence
        if identification[0].ReferencedSegmentNumber == number:
            offsets = (np.argwhere(pixels) * np.array(measures.PixelSpacing, float)) @ [down_column, along_row]
            points_lps += list(offsets + np.array(groups.PlanePositionSequence[0].ImagePositionPatient, float))
    voxel_ml = np.prod(np.array(measures.PixelSpacing, float)) * float(measures.SliceThickness) / 1000
    return [len(points_lps) * voxel_ml, *(np.mean(points_lps, axis=0) * FLIP)]
