# The GPU code on the host backend. Needs no CUDA. tests/gpu/programs.py builds these on demand.
add_library(host_gpu_engine STATIC ${kernel_sources} host_backend.cc)
set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX)
target_compile_options(host_gpu_engine PUBLIC -O1 PRIVATE -fno-strict-aliasing)
target_link_libraries(host_gpu_engine PUBLIC engine)

add_executable(gpu_engine_test main.cc comparison.cc random_jobs.cc large_jobs.cc waits.cc)
target_include_directories(gpu_engine_test SYSTEM PRIVATE ${HIGHWAY_DIR})
target_link_libraries(gpu_engine_test PRIVATE host_gpu_engine)

# Stands in for tf_segops/_ops_library.so.
add_library(emulated_ops MODULE emulated_device.cc)
target_link_libraries(emulated_ops PRIVATE gpu_ops cpu_ops host_gpu_engine)
set_target_properties(emulated_ops PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} SKIP_BUILD_RPATH ON)

if(SEGOPS_CUDA)
  add_library(old_driver SHARED old_driver.cc)
  set_target_properties(old_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LINK_OPTIONS ""
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/old_driver)
  add_executable(first_cuda_call first_cuda_call.cc)
  target_link_libraries(first_cuda_call PRIVATE gpu_engine engine ${cuda_runtime})
  add_dependencies(first_cuda_call old_driver)
endif()
