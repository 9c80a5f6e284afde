"""Opens files with Slicer's own loaders in a scene that knows nothing of Voxtrail, and prints what it holds."""

import json
import sys
import tempfile

import numpy as np
import slicer
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonMath import vtkMatrix4x4

scene = slicer.vtkMRMLScene()
application = slicer.vtkSlicerApplicationLogic()
application.SetMRMLScene(scene)
markups, segmentations = slicer.vtkSlicerMarkupsLogic(), slicer.vtkSlicerSegmentationsModuleLogic()
colours = slicer.vtkMRMLColorLogic()
for name, logic in (("Colors", colours), ("Markups", markups), ("Segmentations", segmentations)):
    logic.SetMRMLApplicationLogic(application)
    logic.SetMRMLScene(scene)
    application.SetModuleLogic(name, logic)


def nodes(kind):
    return [scene.GetNthNodeByClass(number, kind) for number in range(scene.GetNumberOfNodesByClass(kind))]


def volume_and_centroid(node, segment_id):
    labels, matrix = slicer.vtkOrientedImageData(), vtkMatrix4x4()
    node.GetBinaryLabelmapRepresentation(segment_id, labels)
    labels.GetImageToWorldMatrix(matrix)
    voxels = vtk_to_numpy(labels.GetPointData().GetScalars()).reshape(labels.GetDimensions()[::-1])
    filled_ijk = np.argwhere(voxels)[:, ::-1] + labels.GetExtent()[::2]
    centroid_ras = matrix.MultiplyPoint([*filled_ijk.mean(axis=0), 1])[:3]
    return [len(filled_ijk) * np.prod(labels.GetSpacing()) / 1000, *centroid_ras]


def shown(node_id):
    node = scene.GetNodeByID(node_id or "")
    display = node and node.GetDisplayNode()
    return node and [node.GetName(), display.GetWindow(), display.GetLevel(), display.GetColorNode().GetName()]


with tempfile.TemporaryDirectory() as scratch:
    cache, manager = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(scratch)
    manager.SetCacheManager(cache)
    scene.SetDataIOManager(manager)
    for path in sys.argv[1:]:
        if path.endswith(".mrb"):
            assert scene.ReadFromMRB(path)
        else:
            assert (markups.LoadMarkups if path.endswith(".json") else segmentations.LoadSegmentationFromFile)(path)

found = {
    "markups": {
        node.GetName().split()[0]: [
            list(node.GetNthControlPointPositionWorld(n)) for n in range(node.GetNumberOfControlPoints())
        ]
        for node in nodes("vtkMRMLMarkupsNode")
    },
    "segments": {
        node.GetSegmentation().GetSegment(name).GetName().split()[0]: volume_and_centroid(node, name)
        for node in nodes("vtkMRMLSegmentationNode")
        for name in node.GetSegmentation().GetSegmentIDs()
    },
    "volumes": {node.GetName(): node.GetImageData().GetScalarRange() for node in nodes("vtkMRMLScalarVolumeNode")},
    "views": {
        node.GetLayoutName(): [
            [node.GetSliceToRAS().GetElement(row, column) for row in range(3)] for column in (0, 1, 3)
        ]
        for node in nodes("vtkMRMLSliceNode")
    },
    "layers": {
        node.GetLayoutName(): [shown(node.GetBackgroundVolumeID()), shown(node.GetForegroundVolumeID())]
        for node in nodes("vtkMRMLSliceCompositeNode")
    },
}
print(json.dumps(found))
