"""Failures meant for the operator. The command line prints these without a traceback and exits 1."""


class VoxtrailError(Exception):
    """Input was refused or a check failed. The message names the cause."""


class StudyError(VoxtrailError):
    """A study, or one of its series, cannot be opened."""


class SlicerError(VoxtrailError):
    """Slicer did not start, died, hung or failed."""


class MissingExtra(VoxtrailError):
    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(feature, extra)

    def __str__(self) -> str:
        feature, extra = self.args
        return f"{feature} needs the '{extra}' extra. In Voxtrail's folder, run: pip install \".[{extra}]\""
