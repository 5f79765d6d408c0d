# Compiles through ccache if that is installed. Paths are made relative to the source root, so two
# checkouts share their objects, and so does a wheel that is built in a folder named build.
find_program(CCACHE ccache NO_CACHE)
foreach(language CXX CUDA)
  if(CCACHE AND NOT DEFINED CMAKE_${language}_COMPILER_LAUNCHER)
    set(CMAKE_${language}_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
  endif()
endforeach()
