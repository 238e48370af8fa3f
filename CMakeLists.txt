cmake_minimum_required(VERSION 3.21...3.30)
project(uncore_trace LANGUAGES C)

set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(Threads REQUIRED)

# cython/FOLDER/NAME.pyx becomes uncore_plugin._native.NAME. Cython finds a .pxd by its module's name, so the
# declarations are laid out under that package path in the build folder.
set(declarations "${CMAKE_CURRENT_BINARY_DIR}/pxd")
file(MAKE_DIRECTORY "${declarations}/uncore_plugin/_native")
file(TOUCH "${declarations}/uncore_plugin/__init__.pxd" "${declarations}/uncore_plugin/_native/__init__.pxd")
file(GLOB_RECURSE headers CONFIGURE_DEPENDS cython/*.pxd)
foreach(header IN LISTS headers)
  configure_file("${header}" "${declarations}/uncore_plugin/_native/" COPYONLY)
endforeach()

function(add_native name)
  python_add_library("native_${name}" MODULE WITH_SOABI "${name}.c")
  set_target_properties("native_${name}" PROPERTIES OUTPUT_NAME "${name}")
  target_include_directories("native_${name}" PRIVATE cython/calibration cython/sampling markers)
  target_link_libraries("native_${name}" PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  install(TARGETS "native_${name}" DESTINATION uncore_plugin/_native)
endfunction()

# Cython's own code for memory views is most of a small module, so it is compiled once for all.
add_custom_command(
  OUTPUT cython_shared.c
  COMMAND Python::Interpreter -m cython -3 "--generate-shared=${CMAKE_CURRENT_BINARY_DIR}/cython_shared.c"
  VERBATIM)
add_native(cython_shared)

file(GLOB_RECURSE modules CONFIGURE_DEPENDS cython/*.pyx)
foreach(source IN LISTS modules)
  get_filename_component(name "${source}" NAME_WE)
  add_custom_command(
    OUTPUT "${name}.c"
    COMMAND Python::Interpreter -m cython -3 -I "${declarations}" --module-name "uncore_plugin._native.${name}"
            --shared uncore_plugin._native.cython_shared --depfile
            -X boundscheck=False,wraparound=False,cdivision=True,auto_pickle=False,binding=False
            "${source}" -o "${name}.c"
    DEPENDS "${source}"
    DEPFILE "${name}.c.dep"
    VERBATIM)
  add_native("${name}")
endforeach()

# Both C libraries include launchers.h, which gets the rows of the table that Python reads.
set(launcher_table uncore_plugin/record/launchers.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${launcher_table}")
file(STRINGS "${launcher_table}" launcher_rows REGEX "^[a-z]")
list(TRANSFORM launcher_rows REPLACE "[^ ]+" "\"\\0\",")
list(JOIN launcher_rows "},\n    {" launcher_rows)
configure_file(markers/launchers.h.in generated/launchers.h @ONLY)
include_directories("${CMAKE_CURRENT_BINARY_DIR}/generated")

add_subdirectory(markers)
add_subdirectory(scorep_glue)
