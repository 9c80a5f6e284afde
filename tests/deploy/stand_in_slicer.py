"""Stands in for the desktop application, which cannot be installed from a package index.

The scene, the slice logics and Qt's event loop are real (slicer-core and PySide6). What is imitated is what the
application adds to them: its command line, the `qt` module, `slicer.app`, a few `slicer.util` functions and the
base classes of a scripted module. With --additional-module-paths, it does what a test says on standard input.
"""

import argparse
import base64
import importlib
import json
import os
import queue
import runpy
import sys
import threading
import traceback
import types
import unittest

os.environ["QT_QPA_PLATFORM"] = "offscreen"

import numpy as np
import slicer
import slicer.util
from PySide6 import QtCore, QtWidgets

application = QtWidgets.QApplication([])
window = QtWidgets.QMainWindow()
asked = []
installed = []


def imitate_the_application(options):
    qt = sys.modules["qt"] = types.ModuleType("qt")
    qt.__getattr__ = lambda name: getattr(QtCore, name, None) or getattr(QtWidgets, name)
    slicer.app = types.SimpleNamespace(applicationVersion=options.version, processEvents=application.processEvents)
    slicer.util.mainWindow = lambda: window
    slicer.util.exit = application.exit
    slicer.util.startupEnvironment = lambda: dict(os.environ)
    slicer.util.confirmOkCancelDisplay = lambda question: asked.append(question) or options.consent
    slicer.util.pip_install = lambda wanted: installed.extend(wanted) or sys.path.append(options.pip_installs)

    class Module:
        def __init__(self, parent):
            self.parent = parent

    class Widget:
        def __init__(self, parent):
            self.parent, self.layout = parent, QtWidgets.QVBoxLayout(parent)

        def setup(self):
            pass

    class Test(unittest.TestCase):
        def delayDisplay(self, message):
            pass

    bases = sys.modules["slicer.ScriptedLoadableModule"] = types.ModuleType("slicer.ScriptedLoadableModule")
    bases.ScriptedLoadableModule = Module
    bases.ScriptedLoadableModuleWidget = Widget
    bases.ScriptedLoadableModuleTest = Test


class Desk:
    """The user's scene and views, and what a person can do and see there."""

    def __init__(self):
        from vtkmodules.vtkCommonCore import vtkCollection

        self.scene = slicer.mrmlScene = slicer.vtkMRMLScene()
        self.logic = slicer.vtkSlicerApplicationLogic()
        self.logic.SetMRMLScene(self.scene)
        self.logic.SetSliceLogics(vtkCollection())
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self.scene)
        self.module_logics = [slicer.vtkMRMLColorLogic(), slicer.vtkSlicerMarkupsLogic()]
        self.views = {name: slicer.vtkMRMLSliceLogic() for name in ("Red", "Green", "Yellow")}
        for logic in (*self.module_logics, *self.views.values()):
            logic.SetMRMLApplicationLogic(self.logic)
            logic.SetMRMLScene(self.scene)
        for (name, view), orientation in zip(self.views.items(), ("Axial", "Coronal", "Sagittal"), strict=True):
            node = view.AddSliceNode(name)
            node.SetOrientation(orientation)
            node.SetDimensions(300, 200, 1)
            node.SetFieldOfView(300, 200, 1)

    def open_module(self, folder):
        sys.path.append(folder)
        self.module = importlib.import_module("VoxtrailBridge")
        self.module.VoxtrailBridge(types.SimpleNamespace())
        window.setCentralWidget(QtWidgets.QWidget())
        self.widget = self.module.VoxtrailBridgeWidget(window.centralWidget())
        self.widget.setup()
        self.widget.enter()

    def self_test(self):
        self.module.VoxtrailBridgeTest().runTest()

    def click(self, name):
        window.findChild(QtWidgets.QPushButton, name).click()

    def set(self, name, key, value):
        window.findChild(QtWidgets.QWidget, name).setProperty(key, value)

    def get(self, name, key="text"):
        return window.findChild(QtWidgets.QWidget, name).property(key)

    def labels(self):
        return [label.text() for label in window.findChildren(QtWidgets.QLabel)]

    def steps(self):
        steps = window.findChild(QtWidgets.QListWidget, "steps")
        return [steps.item(row).text() for row in range(steps.count())]

    def dealings_with_pip(self):
        return {"asked": asked, "installed": installed}

    def importable(self, names):
        return [name for name in names if importlib.util.find_spec(name)]

    def screenshot(self, path):
        window.resize(440, 640)
        application.processEvents()
        window.grab().save(path)

    def nodes(self):
        """Name and visibility of each volume, markup and segmentation."""
        nodes = [self.scene.GetNthNode(number) for number in range(self.scene.GetNumberOfNodes())]
        kinds = ("vtkMRMLVolumeNode", "vtkMRMLMarkupsNode", "vtkMRMLSegmentationNode")
        return {node.GetName(): bool(node.GetDisplayVisibility()) for node in nodes if any(map(node.IsA, kinds))}

    def view(self, name):
        from vtkmodules.util.numpy_support import vtk_to_numpy

        logic = self.views[name]
        node, volume = logic.GetSliceNode(), logic.GetBackgroundLayer().GetVolumeNode()
        matrix = [[node.GetXYToRAS().GetElement(row, column) for column in range(4)] for row in range(4)]
        seen = {"volume": volume and volume.GetName(), "orientation": node.GetOrientation(), "xy_to_ras": matrix}
        if volume:
            producer = logic.GetImageDataConnection().GetProducer()
            producer.Update()
            rgba = vtk_to_numpy(producer.GetOutputDataObject(0).GetPointData().GetScalars())
            seen["rgba"] = base64.b64encode(np.ascontiguousarray(rgba)).decode()
        return seen

    def load_own_volume(self):
        from vtkmodules.vtkImagingSources import vtkImageEllipsoidSource

        source = vtkImageEllipsoidSource()
        source.Update()
        node = self.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Own volume")
        node.SetAndObserveImageData(source.GetOutput())
        node.CreateDefaultDisplayNodes()
        self.views["Red"].GetSliceCompositeNode().SetBackgroundVolumeID(node.GetID())

    def close_scene(self):
        self.scene.Clear(0)


def obey_standard_input(desk):
    orders = queue.SimpleQueue()

    def listen():
        for line in sys.stdin:
            orders.put(json.loads(line))
        os._exit(0)

    def carry_out():
        if not orders.empty():
            name, *arguments = orders.get()
            try:
                reply = {"value": getattr(desk, name)(*arguments)}
            except Exception:
                reply = {"error": traceback.format_exc()}
            print(f"reply {json.dumps(reply)}", flush=True)

    threading.Thread(target=listen, daemon=True).start()
    timer = QtCore.QTimer(window, interval=10)
    timer.timeout.connect(carry_out)
    timer.start()


def main():
    parser = argparse.ArgumentParser()
    for flag in ("--no-splash", "--ignore-slicerrc", "--consent"):
        parser.add_argument(flag, action="store_true")
    for option in ("--python-script", "--additional-module-paths", "--pip-installs"):
        parser.add_argument(option)
    parser.add_argument("--version", default="5.12.3")
    options = parser.parse_args()

    imitate_the_application(options)
    desk = Desk()
    window.show()
    if options.additional_module_paths:
        desk.open_module(options.additional_module_paths)
        obey_standard_input(desk)
    if options.python_script:
        QtCore.QTimer.singleShot(0, lambda: runpy.run_path(options.python_script))
    os._exit(application.exec())


main()
