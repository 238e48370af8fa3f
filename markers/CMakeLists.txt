# Programs link the first library. The recorder preloads the second, which adds LIKWID's and Kokkos's entry points. It
# has the first one's soname, so it stands in for it, and a process has one set of rings in the recorder's own layout.
set(core interface.c names.c recorder.c threads.c)
add_library(uncore_trace SHARED ${core})
add_library(uncore_trace_preload SHARED ${core} kokkos.c likwid.c)
foreach(name uncore_trace uncore_trace_preload)
  set_target_properties(${name} PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden NO_SONAME ON)
  target_compile_definitions(${name} PRIVATE _GNU_SOURCE)
  target_compile_options(${name} PRIVATE -O2 -Wall -Wextra -U_FORTIFY_SOURCE)  # whose symbols musl lacks
  # Threads run its code as they end, so it is never unloaded.
  target_link_options(${name} PRIVATE "LINKER:-soname,libuncore_trace.so" "LINKER:-z,nodelete" "LINKER:-z,now")
  target_link_libraries(${name} PRIVATE Threads::Threads)
  install(TARGETS ${name} LIBRARY DESTINATION uncore_plugin/lib)
endforeach()

configure_file(package/uncore-trace.pc.in uncore-trace.pc @ONLY)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(
  UncoreTraceConfigVersion.cmake VERSION "${SKBUILD_PROJECT_VERSION}" COMPATIBILITY AnyNewerVersion)
install(DIRECTORY include DESTINATION uncore_plugin)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/uncore-trace.pc" DESTINATION uncore_plugin/lib/pkgconfig)
install(FILES package/UncoreTraceConfig.cmake "${CMAKE_CURRENT_BINARY_DIR}/UncoreTraceConfigVersion.cmake"
        DESTINATION uncore_plugin/lib/cmake/UncoreTrace)
