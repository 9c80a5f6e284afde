import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from tests.studies import helpers as h
from voxtrail._studies import open_study


def by_gdcm(path, syntax):
    """Compressed by another library than the one that decodes it."""
    import gdcm

    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.GetTSType(syntax)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()


def encapsulated(datasets, voxels, syntax, encode):
    for dataset, pixels in zip(datasets, voxels, strict=True):
        dataset.PixelData = encapsulate([bytes(encode(pixels))], fragments_per_frame=2)
        dataset["PixelData"].VR = "OB"
        dataset.file_meta.TransferSyntaxUID = syntax
    return datasets


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(
    "syntax",
    [uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless],
    ids=lambda u: u.keyword,
)
def test_lossless_compression_gives_back_every_value(tmp_path, syntax, signed):
    voxels = h.noise((3, 48, 64)) - 1000 if signed else h.noise((3, 48, 64)).astype(np.uint16)
    for path in h.write(tmp_path, h.slices(voxels)):
        by_gdcm(path, syntax)
        assert pydicom.dcmread(path).file_meta.TransferSyntaxUID == syntax
    h.assert_slices_in_place(h.only_series(tmp_path).load(), voxels)


@pytest.mark.parametrize(
    "syntax",
    [uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian],
    ids=lambda u: u.keyword,
)
def test_uncompressed_syntaxes_give_back_every_value(tmp_path, syntax):
    voxels = h.noise() - 1000
    datasets = h.slices(voxels.astype(">i2") if syntax == uid.ExplicitVRBigEndian else voxels)
    for dataset in datasets:
        dataset.file_meta.TransferSyntaxUID = syntax
    h.write(tmp_path, datasets)
    h.assert_slices_in_place(h.only_series(tmp_path).load(), voxels)


@pytest.mark.parametrize(
    ("syntax", "dtype", "bits", "encode", "error"),
    [
        (uid.JPEGBaseline8Bit, np.uint8, 8, lambda pixels: imagecodecs.jpeg8_encode(pixels, level=100), 2),
        (
            uid.JPEGExtended12Bit,
            np.uint16,
            12,
            lambda pixels: imagecodecs.jpeg8_encode(pixels, level=100, bitspersample=12),
            2,
        ),
        (uid.JPEGLSNearLossless, np.uint16, 16, lambda pixels: imagecodecs.jpegls_encode(pixels, level=2), 2),
        (uid.HTJ2KLossless, np.uint16, 16, lambda pixels: imagecodecs.htj2k_encode(pixels, reversible=True), 0),
        ("1.2.840.10008.1.2.4.110", np.uint16, 16, lambda pixels: imagecodecs.jpegxl_encode(pixels, lossless=True), 0),
    ],
    ids=["baseline", "extended", "near-lossless", "high-throughput", "xl"],
)
def test_other_compressions_decode_within_their_error(tmp_path, syntax, dtype, bits, encode, error):
    voxels = (h.noise((3, 48, 64)) // (8 if bits == 8 else 1)).astype(dtype)
    datasets = encapsulated(h.slices(voxels, "MR", BitsStored=bits, HighBit=bits - 1), voxels, uid.JPEG2000, encode)
    for path in h.write(tmp_path, datasets):
        # pydicom does not write every syntax.
        dataset = pydicom.dcmread(path)
        dataset.file_meta.TransferSyntaxUID = uid.UID(syntax)
        dataset.save_as(path, implicit_vr=False, little_endian=True, force_encoding=True)
    np.testing.assert_allclose(h.only_series(tmp_path).load().voxels[:, ::-1, ::-1], voxels, atol=error)


def test_unused_high_bits_are_dropped_and_the_sign_is_extended(tmp_path):
    voxels = h.noise() - 1000
    h.write(tmp_path, h.slices((voxels & 0x0FFF) | 0x4000, BitsStored=12, HighBit=11))
    h.assert_slices_in_place(h.only_series(tmp_path).load(), voxels)


def test_files_with_no_preamble_and_no_meta_information_are_found(tmp_path):
    voxels = h.noise()
    for number, dataset in enumerate(h.slices(voxels)):
        del dataset.file_meta
        dataset.save_as(tmp_path / f"I{number}", implicit_vr=True, little_endian=True)
    h.assert_slices_in_place(h.only_series(tmp_path).load(), voxels)


def test_a_long_header_is_read_to_its_end(tmp_path):
    voxels = h.noise()
    references = [h.item(ReferencedSOPInstanceUID=uid.generate_uid()) for _ in range(600)]
    datasets = h.slices(voxels[:2], ReferencedImageSequence=references)
    datasets[0]["ReferencedImageSequence"].is_undefined_length = True
    h.write(tmp_path, datasets)
    h.assert_slices_in_place(h.only_series(tmp_path).load(), voxels[:2])


def test_video_is_named_as_unsupported_and_the_rest_opens(tmp_path):
    video = encapsulated(
        [h.image(h.noise()[0], "ES", SeriesInstanceUID="1.9")], [0], uid.MPEG4HP41, lambda _: b"\0" * 64
    )
    h.write(tmp_path, video + h.slices(h.noise()))
    study = open_study(tmp_path)
    assert "unsupported transfer syntax: MPEG-4" in h.reasons(study.skipped)["000.dcm"]
    assert study.series[0].info.warnings == ()


@pytest.mark.parametrize(
    ("tags", "inverted"),
    [
        ({}, False),
        ({"PhotometricInterpretation": "MONOCHROME1"}, True),
        ({"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": "INVERSE"}, True),
    ],
)
def test_monochrome1_is_marked_for_display_and_its_values_are_kept(tmp_path, tags, inverted):
    pixels = h.noise()[0]
    h.write(tmp_path, [h.image(pixels, "CR", **tags)])
    series = h.only_series(tmp_path)
    assert series.info.inverted == inverted
    assert np.array_equal(series.load().voxels[0, ::-1, ::-1], pixels)


@pytest.mark.parametrize(
    ("tags", "spacing_mm", "warning"),
    [
        ({}, None, "measurements are in pixels"),
        ({"PixelSpacing": [0, 0]}, None, "measurements are in pixels"),
        ({"ImagerPixelSpacing": [0.2, 0.1]}, (0.1, 0.2, 1), "magnified"),
        ({"ImagerPixelSpacing": [0.2, 0.2], "PixelSpacing": [0.18, 0.18]}, (0.18, 0.18, 1), "no side is named"),
    ],
)
def test_a_radiograph_says_what_its_spacing_is_worth(tmp_path, tags, spacing_mm, warning):
    h.write(tmp_path, [h.image(h.noise()[0], "DX", **tags)])
    series = h.only_series(tmp_path)
    assert series.info.spacing_mm == spacing_mm
    assert warning in h.warnings_of(series)


def test_the_views_of_a_mammogram_are_separate_series_in_separate_spaces(tmp_path):
    views = [("L", "CC"), ("R", "MLO")]
    h.write(
        tmp_path,
        [
            h.image(h.noise(seed=n)[0], "MG", InstanceNumber=n, ImageLaterality=side, ViewPosition=view)
            for n, (side, view) in enumerate(views)
        ],
    )
    first, second = (series.info for series in open_study(tmp_path).series)
    assert (first.description, second.description) == ("left, CC view, part 1 of 2", "right, MLO view, part 2 of 2")
    assert first.space != second.space


def test_a_colour_ultrasound_is_shown_in_grey(tmp_path):
    grey = (h.noise()[0] // 8).astype(np.uint8)
    colour = {"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB", "PlanarConfiguration": 0}
    h.write(tmp_path, [h.image(grey, "US", PixelData=np.dstack([grey] * 3).tobytes(), **colour)])
    assert np.array_equal(h.only_series(tmp_path).load().voxels[0, ::-1, ::-1], grey)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_png_is_a_one_slice_series_in_pixels(tmp_path, dtype):
    pixels = (h.noise()[0] // 8).astype(dtype) * (np.iinfo(dtype).max // 255)
    Image.fromarray(pixels).save(tmp_path / "Zzyzx chest", "PNG")
    series = h.only_series(tmp_path)
    assert (series.info.spacing_mm, series.info.oriented, series.info.description) == (None, False, "picture")
    assert np.array_equal(series.load().voxels[0, ::-1, ::-1], pixels)


def test_a_jpeg_is_turned_upright_as_its_exif_asks(tmp_path):
    pixels = (h.noise()[0] // 8).astype(np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(pixels).convert("RGB").save(tmp_path / "a.jpg", quality=100, exif=exif)
    np.testing.assert_allclose(h.only_series(tmp_path).load().voxels[0, ::-1, ::-1], np.rot90(pixels, -1), atol=3)


@pytest.mark.parametrize("vr", ["SQ", "UN"])
def test_tags_and_icons_inside_sequences_are_not_taken_for_the_images_own(tmp_path, vr):
    voxels = h.noise()
    inner = h.item(ImagePositionPatient=[9, 9, 9], Rows=2, Columns=2, BitsAllocated=8, PixelData=b"icon")
    outer = h.item(ReferencedImageSequence=[inner], RescaleSlope=5)
    inner.is_undefined_length_sequence_item = outer.is_undefined_length_sequence_item = True
    outer["ReferencedImageSequence"].is_undefined_length = True
    encoded = pydicom.filebase.DicomBytesIO()
    encoded.is_little_endian, encoded.is_implicit_VR = True, vr == "UN"
    pydicom.filewriter.write_sequence_item(encoded, outer, ["ascii"])
    sequence = (
        b"\x88\0\0\x02" + vr.encode() + b"\0\0\xff\xff\xff\xff" + encoded.getvalue() + b"\xfe\xff\xdd\xe0\0\0\0\0"
    )
    for path in h.write(tmp_path, h.slices(voxels)):
        path.write_bytes(path.read_bytes().replace(b"\xe0\x7f\x10\0OW", sequence + b"\xe0\x7f\x10\0OW"))
        assert pydicom.dcmread(path).IconImageSequence[0].RescaleSlope == 5
    h.assert_slices_in_place(h.only_series(tmp_path).load(), voxels)
