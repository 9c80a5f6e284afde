set(MODULE_NAME VoxtrailBridge)

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS ${MODULE_NAME}.py
  RESOURCES Resources/Icons/${MODULE_NAME}.png
  WITH_GENERIC_TESTS
  )

# The two packages are shared with the headless host, so they are copied from where they live.
function(voxtrail_add_package name parent)
  get_filename_component(parent "${parent}" ABSOLUTE)
  file(GLOB_RECURSE scripts RELATIVE "${parent}" CONFIGURE_DEPENDS "${parent}/${name}/*.py")
  ctkMacroCompilePythonScript(
    TARGET_NAME ${name}
    SCRIPTS "${scripts}"
    SOURCE_DIR "${parent}"
    DESTINATION_DIR ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}
    INSTALL_DIR ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}
    NO_INSTALL_SUBDIR
    )
endfunction()

voxtrail_add_package(voxtrail_slicer "${CMAKE_CURRENT_SOURCE_DIR}/..")
voxtrail_add_package(voxtrail_actions "${CMAKE_CURRENT_SOURCE_DIR}/../../actions")

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ${MODULE_NAME}.py)
endif()
