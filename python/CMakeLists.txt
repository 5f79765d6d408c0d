# The extension module ringfault._native. pip builds it for a wheel. In a checkout it is the target
# ringfault_python, for the Python in .venv, and reuses the program's layers.
if(NOT SKBUILD)
  set(RINGFAULT_PYTHON ${PROJECT_SOURCE_DIR}/.venv/bin/python CACHE FILEPATH "Python for ringfault._native")
  set(Python_EXECUTABLE ${RINGFAULT_PYTHON})
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT nanobind_ROOT OR RINGFAULT_SANITIZE)
    message(STATUS "The Python module is not built: it needs nanobind in .venv, and no sanitizer")
    return()
  endif()
endif()

add_subdirectory(native)

if(NOT SKBUILD)
  # Beside the plug-ins. The link lets PYTHONPATH=python find it.
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} EXCLUDE_FROM_ALL ON)
  add_custom_target(ringfault_python COMMAND ${CMAKE_COMMAND} -E create_symlink
    $<TARGET_FILE:_native> ${CMAKE_CURRENT_SOURCE_DIR}/ringfault/$<TARGET_FILE_NAME:_native>)
  add_dependencies(ringfault_python _native ringfault_cuda_emulated)
  if(TARGET ringfault_cuda)
    add_dependencies(ringfault_python ringfault_cuda)
  endif()
endif()
