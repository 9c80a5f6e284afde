"""Slicer's CMake package exists only in a build of Slicer, so its macros are replaced by ones that just copy."""

import shutil
import subprocess

import pytest

from tests.deploy.helpers import REPOSITORY, Desktop

SLICER_CONFIG = """
set(Slicer_QTSCRIPTEDMODULES_LIB_DIR lib/qt-scripted-modules)
set(Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR lib/qt-scripted-modules)
foreach(name Slicer_USE_FILE Slicer_EXTENSION_GENERATE_CONFIG Slicer_EXTENSION_CPACK)
  set(${name} ${CMAKE_CURRENT_LIST_DIR}/empty.cmake)
endforeach()

function(ctkMacroCompilePythonScript)
  cmake_parse_arguments(MY NO_INSTALL_SUBDIR "TARGET_NAME;SOURCE_DIR;DESTINATION_DIR;INSTALL_DIR" SCRIPTS ${ARGN})
  foreach(file ${MY_SCRIPTS})
    configure_file(${MY_SOURCE_DIR}/${file} ${MY_DESTINATION_DIR}/${file} COPYONLY)
  endforeach()
endfunction()

function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MY WITH_GENERIC_TESTS NAME "SCRIPTS;RESOURCES" ${ARGN})
  ctkMacroCompilePythonScript(SCRIPTS ${MY_SCRIPTS} ${MY_RESOURCES} SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR}
    DESTINATION_DIR ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR})
endfunction()
"""


def test_the_files_that_cmake_lists_are_enough_to_pass_the_self_test(slicers_python, tmp_path):
    if shutil.which("cmake") is None:
        pytest.skip("needs cmake")
    (tmp_path / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    (tmp_path / "empty.cmake").touch()
    command = ["cmake", "-S", REPOSITORY / "slicer_extension", "-B", tmp_path / "build", f"-DSlicer_DIR={tmp_path}"]
    subprocess.run(command, check=True, capture_output=True)
    with Desktop(slicers_python, module=tmp_path / "build/lib/qt-scripted-modules") as desktop:
        desktop("self_test")
        assert desktop("get", "status") == "Stopped."
