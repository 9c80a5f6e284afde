"""The headless host: Slicer's libraries from the `slicer-core` wheel, in a child of the runtime.

It reads its token from standard input, prints its port, and exits when that input closes or its parent goes.
"""

import os
import sys
import threading

import slicer
from vtkmodules.vtkCommonCore import vtkCollection, vtkMultiThreader, vtkSMPTools

from voxtrail_slicer.operations import OPERATIONS
from voxtrail_slicer.server import BridgeServer
from voxtrail_slicer.workspace import Host, Workspace

#: VTK holds the scene's logics only weakly.
_logics: list[object] = []


def make_host(name: str = "headless") -> Host:
    """What desktop Slicer sets up at start: a scene, the application logic and the markups logic."""
    scene = slicer.vtkMRMLScene()
    application_logic = slicer.vtkSlicerApplicationLogic()
    application_logic.SetMRMLScene(scene)
    application_logic.SetSliceLogics(vtkCollection())
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
    for module, logic in (
        ("Colors", slicer.vtkMRMLColorLogic()),
        ("Markups", slicer.vtkSlicerMarkupsLogic()),
        ("Segmentations", slicer.vtkSlicerSegmentationsModuleLogic()),
    ):
        logic.SetMRMLApplicationLogic(application_logic)
        logic.SetMRMLScene(scene)
        application_logic.SetModuleLogic(module, logic)
        _logics.append(logic)
    return Host(name, scene, application_logic)


def _exit_when_input_closes() -> None:
    sys.stdin.buffer.read()
    os._exit(0)


def main() -> None:
    parent = os.getppid()
    token = sys.stdin.buffer.readline().decode().strip()
    threading.Thread(target=_exit_when_input_closes, daemon=True).start()
    # Pictures are small: starting threads for each filter costs more than it saves.
    threads = int(os.environ.get("VOXTRAIL_SLICER_THREADS", "1"))
    vtkMultiThreader.SetGlobalMaximumNumberOfThreads(threads)
    vtkSMPTools.Initialize(threads)

    server = BridgeServer(Workspace(make_host()), OPERATIONS, token)
    print(f"port {server.port}", flush=True)
    # Nobody reads standard output from here on, and a full pipe would block.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    # A fork of the parent can hold the input open, so watch the parent itself too.
    while os.getppid() == parent:
        server.poll(0.5)
    os._exit(0)


if __name__ == "__main__":
    main()
