# Programs link the first library. The recorder preloads the second, which adds LIKWID's and Kokkos's entry points. It
# has the first one's soname, so it stands in for it, and a process has one set of rings in the recorder's own layout.
# With --objects it preloads the third in place of the second: the same, with the allocator's functions added.
set(core interface.c memory.c names.c recorder.c threads.c)
add_library(uncore_trace SHARED ${core})
set(preloaded ${core} kokkos.c likwid.c lookup.c sanitizer.c)
add_library(uncore_trace_preload SHARED ${preloaded})
add_library(uncore_trace_objects SHARED ${preloaded}
            objects/events.c objects/heap.c objects/mappings.c objects/next.c objects/operators.c)
set_target_properties(uncore_trace_objects PROPERTIES OUTPUT_NAME uncore_trace_preload LIBRARY_OUTPUT_DIRECTORY objects)
target_compile_options(uncore_trace_objects PRIVATE -fexceptions -fno-builtin-malloc -fno-builtin-free)

# lookup.c defines dlsym under the two versions that programs ask for: the architecture's first, and that of 2.34.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(oldest_glibc GLIBC_2.2.5)
else()
  set(oldest_glibc GLIBC_2.17)
endif()
file(CONFIGURE OUTPUT versions.map CONTENT "@oldest_glibc@ {};\nGLIBC_2.34 {};\n")
foreach(name uncore_trace_preload uncore_trace_objects)
  target_compile_definitions(${name} PRIVATE OLDEST_GLIBC="${oldest_glibc}")
  target_compile_options(${name} PRIVATE -foptimize-sibling-calls)
  target_link_options(${name} PRIVATE "LINKER:--version-script,${CMAKE_CURRENT_BINARY_DIR}/versions.map")
endforeach()

# Linked against the real libc, the libraries would demand its symbol versions, and a program that brings an older one
# would not start. So they are linked against an empty library of that name.
file(CONFIGURE OUTPUT empty.c CONTENT "")
foreach(soname libc.so.6 libdl.so.2)
  get_filename_component(name ${soname} NAME_WE)
  add_library(empty_${name} SHARED "${CMAKE_CURRENT_BINARY_DIR}/empty.c")
  set_target_properties(empty_${name} PROPERTIES NO_SONAME ON)
  target_link_options(empty_${name} PRIVATE -nostdlib "LINKER:-soname,${soname}")
endforeach()
target_link_libraries(uncore_trace_objects PRIVATE empty_libdl)  # which has dlsym before glibc 2.34

foreach(name uncore_trace uncore_trace_preload uncore_trace_objects)
  set_target_properties(${name} PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden NO_SONAME ON SKIP_BUILD_RPATH ON)
  target_compile_definitions(${name} PRIVATE _GNU_SOURCE)
  target_compile_options(${name} PRIVATE -O2 -Wall -Wextra -U_FORTIFY_SOURCE)  # whose symbols musl lacks
  # Threads run its code as they end, so it is never unloaded.
  target_link_options(${name} PRIVATE "LINKER:-soname,libuncore_trace.so" "LINKER:-z,nodelete" "LINKER:-z,now")
  target_link_options(${name} PRIVATE -nostdlib "LINKER:--no-as-needed")
  target_link_libraries(${name} PRIVATE empty_libc gcc)
endforeach()
install(TARGETS uncore_trace uncore_trace_preload LIBRARY DESTINATION uncore_plugin/lib)
install(TARGETS uncore_trace_objects LIBRARY DESTINATION uncore_plugin/lib/objects)

configure_file(package/uncore-trace.pc.in uncore-trace.pc @ONLY)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(
  UncoreTraceConfigVersion.cmake VERSION "${SKBUILD_PROJECT_VERSION}" COMPATIBILITY AnyNewerVersion)
install(DIRECTORY include DESTINATION uncore_plugin)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/uncore-trace.pc" DESTINATION uncore_plugin/lib/pkgconfig)
install(FILES package/UncoreTraceConfig.cmake "${CMAKE_CURRENT_BINARY_DIR}/UncoreTraceConfigVersion.cmake"
        DESTINATION uncore_plugin/lib/cmake/UncoreTrace)
