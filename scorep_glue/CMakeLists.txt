# One set of sources gives both libraries: they differ only in the name that Score-P looks up.
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(name uncore_plugin upe_plugin)
  add_library(${name} SHARED ${sources})
  set_target_properties(${name} PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
  target_compile_definitions(${name} PRIVATE
    _GNU_SOURCE PLUGIN=${name} PYTHON_NAME="python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}")
  target_compile_options(${name} PRIVATE -O2 -Wall -Wextra)
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  install(TARGETS ${name} LIBRARY DESTINATION uncore_plugin/lib)
endforeach()
