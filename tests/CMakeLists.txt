find_package(GTest REQUIRED)
include(GoogleTest)

add_compile_definitions(CULVERT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
if(CULVERT_SANITIZE MATCHES address)
  # GCC defines it, and clang 14 does not.
  add_compile_definitions($<$<CXX_COMPILER_ID:Clang>:__SANITIZE_ADDRESS__>)
endif()
if(CULVERT_FUZZ)
  # Coverage guides the fuzzers, and would only slow the tests' own code.
  add_compile_options(-fno-sanitize=fuzzer-no-link)
endif()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_compile_options(test_support PRIVATE -O0)
target_compile_definitions(test_support PRIVATE CULVERT_BUILT_BINARY="$<TARGET_FILE:culvert>")
target_link_libraries(test_support PUBLIC GTest::gtest nlohmann_json::nlohmann_json OpenSSL::SSL PkgConfig::re2
  Threads::Threads fmt::fmt)

# A test program from the sources in a folder. Tests are not optimised, which halves their build.
# The top folder, such as unit, is the label of its tests, and the target unit_tests builds all of its programs.
function(culvert_test name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(sources)
    add_executable(${name} ${sources})
    target_compile_options(${name} PRIVATE -O0)
    target_link_libraries(${name} PRIVATE GTest::gmock_main nlohmann_json::nlohmann_json ${ARGN})
    string(REGEX MATCH "^[^/]+" suite ${folder})
    gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120 LABELS ${suite})
    if(NOT TARGET ${suite}_tests)
      add_custom_target(${suite}_tests)
    endif()
    add_dependencies(${suite}_tests ${name})
  endif()
endfunction()

foreach(part base net tls framing stats script protocol pipeline upstream outlet connection queue runtime config daemon)
  culvert_test(${part}_test unit/${part} culvert_${part})
endforeach()

foreach(part net tls queue runtime config)
  target_link_libraries(${part}_test PRIVATE test_support)
endforeach()

# Tests of the real binary: alone, and with other programs.
foreach(suite integration interop)
  culvert_test(${suite}_test ${suite} test_support)
  if(TARGET ${suite}_test)
    add_dependencies(${suite}_test culvert)
  endif()
endforeach()

target_link_libraries(integration_test PRIVATE culvert_base)  # to pin a thread
target_link_libraries(interop_test PRIVATE culvert_protocol)  # its table of Redis commands

# Tests against the released 0.1.0, which is built from git's history.
option(CULVERT_RELEASE_TESTS "Build tests/release, which needs git's history" ON)
if(CULVERT_RELEASE_TESTS)
  set(release ${CMAKE_CURRENT_BINARY_DIR}/0.1.0)
  add_custom_command(OUTPUT ${release}/build/culvert COMMENT "Building culvert 0.1.0"
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/build-release acb66b54973570298e88a9cb72486d09a243c67b ${release})
  add_custom_target(culvert_0.1.0 DEPENDS ${release}/build/culvert)
  culvert_test(release_test release test_support)
  target_compile_definitions(release_test PRIVATE CULVERT_RELEASE_DIR="${release}")
  add_dependencies(release_test culvert culvert_0.1.0)
endif()

# The real connection code over a scripted kernel and a fake clock.
# It takes the hand-over codec and TempDir as sources, since their libraries are slow to build.
set(codec_sources codec.cpp validate.cpp version_1.cpp)
list(TRANSFORM codec_sources PREPEND ${PROJECT_SOURCE_DIR}/daemon/handover/)
add_library(simulation_parts OBJECT ${codec_sources} support/files.cpp)
target_compile_options(simulation_parts PRIVATE -O1)
target_compile_definitions(simulation_parts PRIVATE CULVERT_VERSION="${PROJECT_VERSION}")
target_link_libraries(simulation_parts PUBLIC culvert_config culvert_runtime)
culvert_test(simulation_test simulation simulation_parts)
target_compile_options(simulation_test PRIVATE -O1)

add_subdirectory(bench/micro)

# Their own scripts build these. Naming them here shows them to clang-tidy and to editors.
file(GLOB linted_sources CONFIGURE_DEPENDS fuzz/*.cpp bench/*.cpp)
add_library(linted OBJECT EXCLUDE_FROM_ALL ${linted_sources})
set_target_properties(linted PROPERTIES UNITY_BUILD OFF)
target_compile_options(linted PRIVATE -UNDEBUG)
target_link_libraries(linted PRIVATE culvert_daemon)
file(GLOB load_sources CONFIGURE_DEPENDS bench/load/*.cpp)
add_library(linted_load OBJECT EXCLUDE_FROM_ALL ${load_sources})
