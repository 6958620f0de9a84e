find_package(GTest REQUIRED)

# The program NAME_fuzz from NAME.cpp.
function(culvert_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  list(TRANSFORM arg_SOURCES PREPEND ${PROJECT_SOURCE_DIR}/)
  add_executable(${name}_fuzz ${name}.cpp ${arg_SOURCES})
  target_link_libraries(${name}_fuzz PRIVATE ${arg_LIBRARIES} -fsanitize=fuzzer)
endfunction()

culvert_fuzzer(framing SOURCES tests/unit/pipeline/stream.cpp LIBRARIES culvert_pipeline GTest::gmock)
culvert_fuzzer(fields LIBRARIES culvert_protocol)
culvert_fuzzer(regex LIBRARIES culvert_pipeline)
culvert_fuzzer(script LIBRARIES culvert_script)
culvert_fuzzer(proxy_header LIBRARIES culvert_framing)
culvert_fuzzer(client_hello LIBRARIES culvert_connection)
culvert_fuzzer(config LIBRARIES culvert_config)
culvert_fuzzer(handover LIBRARIES culvert_daemon)
culvert_fuzzer(admin LIBRARIES culvert_daemon)
