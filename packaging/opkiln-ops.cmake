# opkiln_add_ops(TARGET FILE.ops... PREFIX my)
#
# Generates my.h and my.c from the specs, again whenever one changes, and compiles them into TARGET,
# which must be of the current folder. Links opkiln::opkiln, unless TARGET links opkiln::static.
# OPKILN_PYTHON, if it is set, names the Python that runs the generator.

cmake_policy(VERSION 3.19...3.25)

# A macro, since a function cannot enable a language. Without C, CMake would pass over my.c.
macro(opkiln_add_ops)
  if(NOT CMAKE_C_COMPILER_LOADED)
    enable_language(C)
  endif()
  _opkiln_add_ops(${ARGV})
endmacro()

function(_opkiln_add_ops target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" PREFIX "")
  if(NOT TARGET "${target}" OR NOT DEFINED arg_PREFIX OR NOT DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: opkiln_add_ops(TARGET FILE.ops... PREFIX name), after the "
                        "add_executable or add_library of TARGET")
  endif()
  get_target_property(home ${target} SOURCE_DIR)
  if(NOT home STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    message(FATAL_ERROR "opkiln_add_ops: call it in ${home}, where ${target} is made")
  endif()
  set(specs "")
  foreach(spec IN LISTS arg_UNPARSED_ARGUMENTS)
    get_filename_component(spec "${spec}" ABSOLUTE)
    list(APPEND specs "${spec}")
  endforeach()

  get_target_property(generator opkiln::gen IMPORTED_LOCATION)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}_ops")
  set(outputs "${folder}/${arg_PREFIX}.c" "${folder}/${arg_PREFIX}.h")
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND ${OPKILN_PYTHON} "${generator}" ${specs} --prefix "${arg_PREFIX}" -o "${folder}"
    COMMAND "${CMAKE_COMMAND}" -E touch ${outputs}
    DEPENDS ${specs} "${generator}"
    VERBATIM)

  target_sources(${target} PRIVATE ${outputs})
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  set_property(SOURCE "${folder}/${arg_PREFIX}.c" APPEND PROPERTY
    COMPILE_OPTIONS -std=gnu11 -O3 -ffp-contract=off -fno-fast-math)
  cmake_language(EVAL CODE "cmake_language(DEFER CALL _opkiln_link [[${target}]])")
endfunction()

# By the properties, since a target may not mix the two forms of target_link_libraries.
function(_opkiln_link target)
  get_target_property(linked ${target} LINK_LIBRARIES)
  if(NOT "opkiln::static" IN_LIST linked AND NOT "opkiln::opkiln" IN_LIST linked)
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES opkiln::opkiln)
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES opkiln::opkiln)
  endif()
endfunction()
