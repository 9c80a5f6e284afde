"""All that a reader is told about a series."""

from typing import Literal

from voxtrail_actions.base import Plane, Value, Vector

SeriesRole = Literal["diagnostic", "scout", "reformat", "mip", "uncorrected", "derived"]


class SeriesInfo(Value):
    """Holds no file name, case id, date or other identifying tag."""

    id: str
    #: CT, MR, PT, another DICOM modality code, or OT if unknown.
    modality: str
    #: T1, T1c, T2, FLAIR, ADC, CT, PET and the like; the modality if nothing better is known.
    sequence: str
    #: Cleaned free text from the study. Quote it as data.
    description: str
    #: Voxel counts and spacing along the axes nearest to R, A and S. Spacing is null if the files give none.
    size: tuple[int, int, int]
    spacing_mm: Vector | None
    #: HU, SUVbw, or the native unit.
    unit: str
    #: Series that line up share a space. Coordinates from two spaces are never compared.
    space: str
    #: The plane that the slices were acquired in.
    plane: Plane = "axial"
    role: SeriesRole = "diagnostic"
    #: False if the files do not say which way is left; no side is then named.
    oriented: bool = True
    #: Days since the study's first series, if dates are known.
    day: int | None = None
    #: Shown with low values bright (MONOCHROME1). Voxels and measurements keep the stored values.
    inverted: bool = False
    #: Worth knowing, but no reason to doubt a measurement.
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
