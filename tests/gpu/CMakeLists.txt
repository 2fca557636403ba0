# The GPU code, linked to the PTX runner or to CUDA's runtime. programs.py builds these on demand.
set(CUOBJDUMP ${TENSORFLOW_DIR}/../nvidia/cu13/bin/cuobjdump CACHE FILEPATH "From PyPI")

add_library(ptx_machine OBJECT
  ptx/arithmetic.cc ptx/data_movement.cc ptx/kernel.cc ptx/machine.cc ptx/run.cc ptx/source.cc)
target_include_directories(ptx_machine PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(ptx_machine PRIVATE -march=native -ffp-contract=off -fno-strict-aliasing)

add_custom_command(OUTPUT kernels.ptx DEPENDS gpu_engine
  COMMAND ${CUOBJDUMP} -ptx $<TARGET_FILE:gpu_engine> > kernels.ptx)
add_custom_command(OUTPUT resources.txt DEPENDS gpu_engine
  COMMAND ${CUOBJDUMP} --dump-resource-usage $<TARGET_FILE:gpu_engine> > resources.txt)
add_library(ptx_runtime OBJECT ptx/runtime.cc kernels.ptx resources.txt)
target_compile_definitions(ptx_runtime PRIVATE PTX_FILE="${CMAKE_CURRENT_BINARY_DIR}/kernels.ptx")
target_include_directories(ptx_runtime SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(ptx_runtime PRIVATE ptx_machine)
set(runner ptx_runtime ptx_machine)

add_executable(run_ptx ptx/main.cc)
target_link_libraries(run_ptx PRIVATE ptx_machine)

file(GLOB engine_checks CONFIGURE_DEPENDS engine/*.cc)
add_library(engine_checks OBJECT ${engine_checks})
target_include_directories(engine_checks SYSTEM PRIVATE ${HIGHWAY_DIR} ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_options(engine_checks PRIVATE -O1)
target_link_libraries(engine_checks PUBLIC gpu_engine engine)
add_executable(engine_on_runner)
target_link_libraries(engine_on_runner PRIVATE engine_checks ${runner})
add_executable(engine_on_gpu)
target_link_libraries(engine_on_gpu PRIVATE engine_checks ${cuda_runtime})

add_library(engine_timing OBJECT ${PROJECT_SOURCE_DIR}/benchmarks/gpu_engine.cc)
target_include_directories(engine_timing SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(engine_timing PUBLIC gpu_engine engine)
add_executable(timing_on_runner)
target_link_libraries(timing_on_runner PRIVATE engine_timing ${runner})
add_executable(timing_on_gpu)
target_link_libraries(timing_on_gpu PRIVATE engine_timing ${cuda_runtime})

# Stands in for tf_segops/_ops_library.so.
add_library(emulated_ops MODULE emulated_device.cc)
target_link_libraries(emulated_ops PRIVATE ${runner} gpu_ops cpu_ops gpu_engine)
set_target_properties(emulated_ops PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} SKIP_BUILD_RPATH ON)

add_library(old_driver SHARED old_driver.cc)
set_target_properties(old_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LINK_OPTIONS ""
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/old_driver)
