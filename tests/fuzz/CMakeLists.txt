find_package(GTest REQUIRED)

add_custom_target(fuzzers)

# The program NAME_fuzz from NAME.cpp. It compiles the few other sources that it needs, and not all of the daemon.
function(culvert_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  list(TRANSFORM arg_SOURCES PREPEND ${PROJECT_SOURCE_DIR}/)
  add_executable(${name}_fuzz ${name}.cpp ${arg_SOURCES})
  target_compile_definitions(${name}_fuzz PRIVATE CULVERT_VERSION="${PROJECT_VERSION}")
  target_link_libraries(${name}_fuzz PRIVATE ${arg_LIBRARIES} -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name}_fuzz)
endfunction()

culvert_fuzzer(framing SOURCES tests/unit/pipeline/stream.cpp LIBRARIES culvert_pipeline GTest::gmock)
culvert_fuzzer(regex LIBRARIES culvert_pipeline)
culvert_fuzzer(proxy_header LIBRARIES culvert_framing)
culvert_fuzzer(client_hello LIBRARIES culvert_connection)
culvert_fuzzer(config LIBRARIES culvert_config)
culvert_fuzzer(handover SOURCES daemon/handover/codec.cpp daemon/handover/validate.cpp daemon/handover/version_1.cpp
  LIBRARIES culvert_connection)
culvert_fuzzer(admin
  SOURCES daemon/admin/admin_server.cpp daemon/admin/documents.cpp daemon/http/metrics_server.cpp
          daemon/http/metrics_text.cpp daemon/admin/request_server.cpp daemon/admin/tap_queue.cpp
  LIBRARIES culvert_config culvert_runtime)
