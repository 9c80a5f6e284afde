"""Opens a study from files."""

from pathlib import Path

import numpy as np

from voxtrail._errors import StudyError
from voxtrail._study import LeftOut, Series, Study
from voxtrail._volume import Volume


def open_study(path: str | Path) -> Study:
    import pydicom
    import SimpleITK as sitk

    root = Path(path)
    files = sorted(file for file in root.rglob("*") if file.is_file()) if root.is_dir() else [root]
    found, withheld = [], []
    for file in files:
        if file.name.endswith((".nii", ".nii.gz", ".nrrd")):
            volume = Volume.from_sitk(sitk.ReadImage(file))
            if len(np.unique(volume.voxels[::3, ::3, ::3])) < 32:
                withheld.append(LeftOut(file.name, "a mask"))
                continue
            names = {"flair": "FLAIR", "t1c": "T1c", "t1": "T1", "t2": "T2", "adc": "ADC", "pet": "PET", "ct": "CT"}
            sequence = next((name for word, name in names.items() if word in file.name.lower()), "OT")
            found.append((volume, {"PET": "PT", "CT": "CT"}.get(sequence, "MR"), sequence))
    for folder in sorted({file.parent for file in files if file.suffix == ".dcm"}):
        for uid in sitk.ImageSeriesReader.GetGDCMSeriesIDs(str(folder)):
            slices = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder), uid)
            header = pydicom.dcmread(slices[0], stop_before_pixels=True)
            if header.Modality not in ("CT", "MR", "PT"):
                continue
            pixel_type = sitk.sitkFloat32 if header.Modality == "PT" else sitk.sitkInt16
            volume = Volume.from_sitk(sitk.ReadImage(slices, pixel_type))
            if header.Modality == "PT":
                drug = header.RadiopharmaceuticalInformationSequence[0]
                start, scan = (
                    int(t[:2]) * 3600 + int(t[2:4]) * 60 + float(t[4:])
                    for t in (drug.RadiopharmaceuticalStartTime, header.SeriesTime)
                )
                dose = drug.RadionuclideTotalDose * 2 ** ((start - scan) / drug.RadionuclideHalfLife)
                volume = volume.with_voxels(volume.voxels * np.float32(header.PatientWeight * 1000 / dose))
            found.append((volume, header.Modality, "PET" if header.Modality == "PT" else header.Modality))
    if not found:
        raise StudyError(f"No image among the {len(files)} files in {root}.")
    series = []
    for number, (volume, modality, sequence) in enumerate(found, 1):
        volume = volume.canonical()
        volume = volume.with_voxels(np.ascontiguousarray(volume.voxels))
        unit = {"CT": "HU", "PT": "SUVbw"}.get(modality, "a.u.")
        info = {"modality": modality, "sequence": sequence, "description": sequence, "unit": unit, "space": "p1"}
        series.append(Series.of(volume, id=f"s{number}", **info))
    return Study(tuple(series), "s1", tuple(withheld))
