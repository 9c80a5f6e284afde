"""Volume nodes over numpy arrays."""

from typing import Any

import numpy as np
import slicer
from numpy.typing import ArrayLike, NDArray
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from voxtrail_slicer.vtk_arrays import from_vtk_image, from_vtk_matrix, to_vtk_image, to_vtk_matrix


def map_voxels(file: str) -> NDArray[Any]:
    # Copy-on-write, because a write through VTK to a read-only map kills the process.
    voxels: NDArray[Any] = np.load(file, mmap_mode="c", allow_pickle=False)
    if voxels.ndim != 3:
        raise ValueError("a volume has three axes")
    return voxels


def add_volume_node(scene: Any, label: str, colour_node: Any) -> Any:
    display = slicer.vtkMRMLScalarVolumeDisplayNode()
    # Automatic levels would make a histogram of every new volume; the runtime always gives a window.
    display.SetAutoWindowLevel(False)
    display.SetAutoThreshold(False)
    display.SetInterpolate(True)
    scene.AddNode(display)
    display.SetAndObserveColorNodeID(colour_node.GetID())
    node = slicer.vtkMRMLScalarVolumeNode()
    node.SetName(label)
    scene.AddNode(node)
    node.SetAndObserveDisplayNodeID(display.GetID())
    return node


def set_voxels(node: Any, voxels: NDArray[Any], ijk_to_ras: ArrayLike) -> None:
    was_modifying = node.StartModify()
    node.SetIJKToRASMatrix(to_vtk_matrix(ijk_to_ras))
    node.SetAndObserveImageData(to_vtk_image(voxels))
    node.EndModify(was_modifying)


def voxels_of(node: Any) -> NDArray[Any]:
    return from_vtk_image(node.GetImageData())


def ijk_to_ras_of(node: Any) -> NDArray[np.float64]:
    matrix = vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    return from_vtk_matrix(matrix)
