"""Chest phantoms laid out as NSCLC Radiogenomics is downloaded: a CT study with a SEG, and a later PET/CT study."""

import shutil

import highdicom
import numpy as np
import pydicom
from pydicom.sr.codedict import codes

from voxtrail._phantoms import chest_phantom
from voxtrail._phantoms.dicom import DicomStudy

LABELS = "labels/NSCLCR01Radiogenomic_DATA_LABELS_2018-05-22_1500-shifted.csv"


def write_patient(patient, lobe, folder, *, mask=True):
    """One folder to a series, as tcia_utils leaves them."""
    phantom = chest_phantom(int(patient[-3:]), coarse=True, lobe=lobe, diameter_mm=30, growth=1.0)
    first, later = phantom.visits
    diagnostic, pet_ct = DicomStudy(patient, 0, "CT THORAX NODULE"), DicomStudy(patient, 30, "PET/CT LUNG CANCER")
    ct = diagnostic.write_ct(first.volumes["CT"], folder / f"{patient}-a", "THIN LUNG")
    fused_ct = pet_ct.write_ct(later.volumes["CT"], folder / f"{patient}-b", "CT FUSION")
    pet_ct.write_pet(later.volumes["PET"], folder / f"{patient}-c")
    if mask:
        write_seg(ct, first.lesion.mask, folder / f"{patient}-d", "3D Slicer segmentation result")
    write_seg(fused_ct, later.lesion.mask, folder / f"{patient}-0", "AIMI lung and FDG tumor AI segmentation")
    return phantom


def write_seg(ct_paths, mask, folder, description):
    segment = highdicom.seg.SegmentDescription(1, "Tumour", codes.SCT.Tissue, codes.SCT.Neoplasm, "MANUAL")
    seg = highdicom.seg.Segmentation(
        [pydicom.dcmread(path) for path in ct_paths],
        np.ascontiguousarray(mask.voxels[:, ::-1, ::-1]),
        "BINARY",
        [segment],
        highdicom.UID(),
        1000,
        highdicom.UID(),
        1,
        *["Voxtrail"] * 4,
        series_description=description,
    )
    folder.mkdir()
    seg.save_as(folder / "1-1.dcm")


def lay_out(flat, root, layout):
    for series in flat.iterdir():
        tags = pydicom.dcmread(next(series.iterdir()), stop_before_pixels=True)
        uid = tags.SeriesInstanceUID
        study = f"{tags.StudyDate}-{tags.StudyDescription.replace('/', '')}"
        place = {
            "nbia": f"manifest-1/NSCLC Radiogenomics/{tags.PatientID}/{study}/{tags.SeriesNumber}.0-{series.name[-1]}",
            "idc": f"nsclc_radiogenomics/{tags.PatientID}/{tags.StudyInstanceUID}/{tags.Modality}_{uid}",
            "flat": uid,
        }[layout]
        shutil.copytree(series, root / place)
    (root / "LICENSE").write_text("Not an image.")
    return root
