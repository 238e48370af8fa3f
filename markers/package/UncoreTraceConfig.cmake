# UncoreTrace::markers is for C and C++. UncoreTrace::fortran is there if the project has enabled Fortran.
get_filename_component(_uncore_trace "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET UncoreTrace::markers)
  add_library(UncoreTrace::markers SHARED IMPORTED)
  set_target_properties(UncoreTrace::markers PROPERTIES
    IMPORTED_LOCATION "${_uncore_trace}/lib/libuncore_trace.so"
    IMPORTED_SONAME libuncore_trace.so
    INTERFACE_INCLUDE_DIRECTORIES "${_uncore_trace}/include")
endif()

if(CMAKE_Fortran_COMPILER_LOADED AND NOT TARGET UncoreTrace::fortran)
  add_library(uncore_trace_fortran STATIC EXCLUDE_FROM_ALL "${_uncore_trace}/include/uncore_trace.f90")
  set_target_properties(uncore_trace_fortran PROPERTIES
    Fortran_MODULE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/uncore_trace_module"
    INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}/uncore_trace_module"
    POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(uncore_trace_fortran PUBLIC UncoreTrace::markers)
  add_library(UncoreTrace::fortran ALIAS uncore_trace_fortran)
endif()

unset(_uncore_trace)
