# Compiles one file with a layer's include path, and expects the injector's header to be missing.
foreach(layer train vote catalog detect recover)
  set(directories $<TARGET_PROPERTY:ringfault_${layer},INCLUDE_DIRECTORIES>)
  add_test(NAME Layering.${layer}_cannot_see_inject
    COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -E -o /dev/null "-I$<JOIN:${directories},;-I>"
            ${CMAKE_CURRENT_SOURCE_DIR}/peek_at_faults.cpp
    COMMAND_EXPAND_LISTS)
  set_tests_properties(Layering.${layer}_cannot_see_inject PROPERTIES
    PASS_REGULAR_EXPRESSION "ringfault/inject/injector.hpp.*(No such file|not found)")
endforeach()
