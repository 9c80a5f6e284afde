"""The Voxtrail Bridge module. It only hands Slicer's objects to `voxtrail_slicer.desktop`.

Slicer imports this at every start, so nothing that needs pydantic is imported until the module is opened.
"""

import sys
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)


def _prepare() -> None:
    """Finds the packages, which a build puts beside this file, and has pydantic installed if the user agrees."""
    extension = Path(__file__).resolve().parent.parent
    if (extension / "voxtrail_slicer").is_dir():
        unbuilt = (str(extension), str(extension.parent / "actions"))
        sys.path.extend(folder for folder in unbuilt if folder not in sys.path)
    from voxtrail_slicer.desktop.requirements import ensure_requirements

    ensure_requirements()


class VoxtrailBridge(ScriptedLoadableModule):  # type: ignore[misc]
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "Voxtrail Bridge"
        parent.categories = ["Informatics"]
        parent.dependencies = ["Markups", "Segmentations"]
        parent.contributors = ["The Voxtrail project"]
        parent.helpText = (
            "Watch a model read a study through Voxtrail, or step through a recorded trajectory. "
            "Research software, not a medical device."
        )
        parent.acknowledgementText = ""


class VoxtrailBridgeWidget(ScriptedLoadableModuleWidget):  # type: ignore[misc]
    def setup(self) -> None:
        super().setup()
        self._bridge: Any = None
        self._obstacle = qt.QLabel()
        self._obstacle.setTextFormat(qt.Qt.PlainText)
        self._obstacle.setWordWrap(True)
        self.layout.addWidget(self._obstacle)

    def enter(self) -> None:
        if self._bridge is not None:
            return
        try:
            _prepare()
        except Exception as error:
            self._obstacle.setText(f"{error}\nOpen this module again to retry.")
            return
        from voxtrail_slicer.desktop.bridge import DesktopBridge
        from voxtrail_slicer.desktop.panel import Panel

        self._obstacle.hide()
        self._bridge = DesktopBridge(slicer.mrmlScene)
        self._panel = Panel(self._bridge, slicer.util.startupEnvironment())
        self.layout.addWidget(self._panel.widget)

    def cleanup(self) -> None:
        if self._bridge is not None:
            self._bridge.stop()
            self._bridge.mirror.clear()


class VoxtrailBridgeTest(ScriptedLoadableModuleTest):  # type: ignore[misc]
    def runTest(self) -> None:
        self.test_a_spot_is_drawn_and_mirrored_where_it_belongs()

    def test_a_spot_is_drawn_and_mirrored_where_it_belongs(self) -> None:
        _prepare()
        from voxtrail_slicer.desktop.self_test import run_self_test

        run_self_test(slicer.mrmlScene, slicer.app.processEvents)
        self.delayDisplay("The bridge works.")
