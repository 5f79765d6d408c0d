# ringfault_layer(<name> SOURCES <file or pattern>... [USES <layer>...] [LIBRARIES ...] [COLD | WARM])
#
# Makes the current folder the library ringfault::<name>. The source root is on no include path:
# each layer has an include directory of its own that holds one link, to its folder. A header of a
# layer that USES does not reach is therefore not found.
#
# A COLD layer has no inner loops, so optimising it fully takes longer than running it. A WARM layer
# has loops that matter to users, but not in the tests that run under the sanitizers.
function(ringfault_layer name)
  cmake_parse_arguments(LAYER "COLD;WARM" "" "SOURCES;USES;LIBRARIES" ${ARGN})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(include_root ${PROJECT_BINARY_DIR}/include/${name})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${include_root}/ringfault/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_root}/ringfault/${folder} SYMBOLIC)

  file(GLOB sources CONFIGURE_DEPENDS ${LAYER_SOURCES})
  add_library(ringfault_${name} STATIC ${sources})
  add_library(ringfault::${name} ALIAS ringfault_${name})
  target_include_directories(ringfault_${name} PUBLIC $<BUILD_INTERFACE:${include_root}>)
  list(TRANSFORM LAYER_USES PREPEND ringfault::)
  target_link_libraries(ringfault_${name} PUBLIC ${LAYER_USES} PRIVATE ${LAYER_LIBRARIES})
  if((LAYER_COLD OR LAYER_WARM) AND RINGFAULT_SANITIZE)
    target_compile_options(ringfault_${name} PRIVATE -O0)
  elseif(LAYER_COLD)
    target_compile_options(ringfault_${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
endfunction()

# ringfault_link_first(<program> <layer>...)
#
# Of all copies of an inline function or a template, the linker keeps the first that it meets. This
# puts optimised layers before a program's unoptimised code, whose copy of the JSON parser, for
# example, would make every load of a checkpoint several times as slow.
function(ringfault_link_first program)
  list(TRANSFORM ARGN REPLACE ".+" "$<TARGET_FILE:ringfault_\\0>" OUTPUT_VARIABLE archives)
  list(JOIN archives , archives)
  target_link_options(${program} PRIVATE LINKER:--whole-archive,${archives},--no-whole-archive)
endfunction()
