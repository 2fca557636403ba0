# Adds the GPU kernels to the target `ops`, if nvcc is found or SEGOPS_CUDA says so.
set(SEGOPS_CUDA AUTO CACHE STRING "Whether to build the GPU kernels: AUTO, ON or OFF")
set(SEGOPS_CUDA_ARCHITECTURES "" CACHE STRING "Compute capabilities to make machine code for")

# The tests link these to the PTX runner too.
file(GLOB adapter_sources CONFIGURE_DEPENDS cc/adapters/gpu/*.cc)
add_library(gpu_ops OBJECT EXCLUDE_FROM_ALL ${adapter_sources})
set_target_properties(gpu_ops PROPERTIES UNITY_BUILD ON)
target_link_libraries(gpu_ops PRIVATE engine tensorflow)

if(SEGOPS_CUDA)
  find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc
    HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(NOT CMAKE_CUDA_HOST_COMPILER)
    set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
  endif()
  # An nvcc that refuses the host's compiler must not fail an install that never asked for CUDA.
  execute_process(
    COMMAND ${CMAKE_CUDA_COMPILER} -ccbin ${CMAKE_CUDA_HOST_COMPILER} -x cu -E -Xcompiler -dM /dev/null
    OUTPUT_VARIABLE nvcc_macros ERROR_VARIABLE nvcc_errors RESULT_VARIABLE nvcc_failed)
  if(nvcc_failed OR NOT nvcc_macros MATCHES "__CUDACC_VER_MAJOR__ 1[23]")
    set(problem "No working nvcc 12 or 13 was found; CUDACXX may name one. ${nvcc_errors}")
    if(NOT SEGOPS_CUDA STREQUAL AUTO)
      message(FATAL_ERROR "${problem}")
    endif()
    message(STATUS "Building without GPU kernels. ${problem}")
    set(SEGOPS_CUDA OFF)
  endif()
endif()

set(cuda_targets "")
if(SEGOPS_CUDA)
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  set(CMAKE_CUDA_STANDARD 17)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  # PyPI's toolkit keeps its libraries in lib, and its nvcc looks in lib64.
  cmake_path(GET CMAKE_CUDA_COMPILER PARENT_PATH nvcc_folder)
  set(ENV{LIBRARY_PATH} "${nvcc_folder}/../lib:$ENV{LIBRARY_PATH}")
  enable_language(CUDA)
  # The runtime is named below, in its place.
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  set_target_properties(ops PROPERTIES CUDA_RUNTIME_LIBRARY None)

  # The driver compiles the oldest card's PTX for any card without machine code, if it is as recent
  # as nvcc. Those who need nvcc 12 often have an older driver, so that gets more machine code.
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
    set(oldest_architecture 60)
    set(architectures 60 70 80 90)
  else()
    set(oldest_architecture 75)
    set(architectures 80 90)
  endif()
  if(SEGOPS_CUDA_ARCHITECTURES)
    set(architectures ${SEGOPS_CUDA_ARCHITECTURES})
  endif()
  list(JOIN architectures ", " listed)
  file(CONFIGURE OUTPUT generated/cuda_targets.h CONTENT
    "constexpr int kOldestCard = ${oldest_architecture}, kMachineCode[] = {${listed}};\n")

  file(GLOB kernel_sources CONFIGURE_DEPENDS cuda/*.cu cuda/*.cc)
  add_library(gpu_engine STATIC ${kernel_sources})
  target_include_directories(gpu_engine PRIVATE ${CMAKE_BINARY_DIR}/generated)
  set_property(TARGET gpu_engine PROPERTY COMPILE_OPTIONS
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra>
    $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr -Werror=cross-execution-space-call
      -Wno-deprecated-gpu-targets -Xfatbin=-compress-all -Xcompiler=-Wall -DCCCL_DISABLE_NVTX -DNVTX_DISABLE>)

  # Our kernels are the same on every card, so one PTX serves them all, which saves compile time.
  # CUB tunes itself for each.
  set(ptx compute_${oldest_architecture})
  set(cub_options -gencode=arch=${ptx},code=${ptx})
  foreach(architecture ${architectures})
    list(APPEND cuda_targets sm_${architecture})
    list(APPEND cub_options -gencode=arch=compute_${architecture},code=sm_${architecture})
  endforeach()
  list(APPEND cuda_targets ${ptx})
  list(JOIN cuda_targets , codes)
  set(device_sources ${kernel_sources})
  list(FILTER device_sources INCLUDE REGEX "\\.cu$")
  set_source_files_properties(${device_sources} PROPERTIES COMPILE_OPTIONS "-arch=${ptx};-code=${codes}")
  set_source_files_properties(cuda/backend.cu PROPERTIES COMPILE_OPTIONS "${cub_options}")

  find_library(CUDART_STATIC cudart_static REQUIRED
    HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} ${nvcc_folder}/../lib)
  target_link_libraries(gpu_engine PRIVATE engine)
  set(cuda_runtime ${CUDART_STATIC} ${CMAKE_DL_LIBS} rt)
  # TensorFlow exports stubs of CUDA's runtime, to which anything linked after it would bind.
  target_link_libraries(ops PRIVATE gpu_ops gpu_engine ${cuda_runtime})
  list(JOIN cuda_targets " " cuda_targets)
endif()
