find_package(benchmark REQUIRED)

add_executable(micro_bench EXCLUDE_FROM_ALL pipeline_bench.cpp)
target_link_libraries(micro_bench PRIVATE culvert_pipeline benchmark::benchmark)
