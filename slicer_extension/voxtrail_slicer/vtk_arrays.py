"""Between numpy and VTK."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from vtkmodules.util import numpy_support
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonMath import vtkMatrix4x4


def to_vtk_matrix(matrix: ArrayLike) -> Any:
    converted = vtkMatrix4x4()
    converted.DeepCopy(np.asarray(matrix, dtype=float).ravel().tolist())
    return converted


def from_vtk_matrix(matrix: Any) -> NDArray[np.float64]:
    elements = [0.0] * 16
    matrix.DeepCopy(elements, matrix)
    return np.reshape(elements, (4, 4))


def to_vtk_image(voxels: NDArray[Any], image: Any = None) -> Any:
    """Shares the memory of `voxels` (indexed k, j, i) if it is contiguous."""
    image = vtkImageData() if image is None else image
    image.SetDimensions(*voxels.shape[::-1])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(voxels.reshape(-1), deep=False))
    return image


def from_vtk_image(image: Any) -> NDArray[Any]:
    """A view indexed k, j, i, and then component if there are several."""
    values: NDArray[Any] = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars())
    return values.reshape(*image.GetDimensions()[::-1], *values.shape[1:])


def updated_output(port: Any) -> Any:
    producer = port.GetProducer()
    producer.Update()
    return producer.GetOutputDataObject(port.GetIndex())
