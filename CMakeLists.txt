# setup.py runs this. It passes the paths below, and the folder to put the libraries in.
cmake_minimum_required(VERSION 3.24)
project(tf_segops LANGUAGES CXX)

set(TENSORFLOW_DIR "" CACHE PATH "The installed tensorflow package")
set(TENSORFLOW_VERSION "" CACHE STRING "Its version")
set(HIGHWAY_DIR "" CACHE PATH "Highway 1.3's headers, in place of the copy in TensorFlow")
set(SANITIZERS "" CACHE STRING "Builds only the engine's stress test, with these sanitizers")
if(NOT HIGHWAY_DIR)
  set(HIGHWAY_DIR ${TENSORFLOW_DIR}/include/external/highway)
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra)
add_link_options(LINKER:--version-script=${PROJECT_SOURCE_DIR}/cc/exports.lds,--strip-debug)
find_package(Threads REQUIRED)

file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS cc/core/*.cc cc/cpu/*.cc)
add_library(engine STATIC ${engine_sources})
target_include_directories(engine PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(engine SYSTEM PRIVATE ${HIGHWAY_DIR})
target_link_libraries(engine PUBLIC Threads::Threads)
# Highway is used header-only, since TensorFlow exports its own hwy:: symbols.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  target_compile_definitions(engine PRIVATE
    HWY_COMPILE_ALL_ATTAINABLE HWY_DISABLE_PCLMUL_AES
    "HWY_DISABLED_TARGETS=~(HWY_SSE2|HWY_AVX2|HWY_AVX3)")
else()
  # The kernels keep vectors in arrays, which SVE's sizeless types forbid.
  target_compile_definitions(engine PRIVATE HWY_COMPILE_ONLY_STATIC HWY_DISABLED_TARGETS=HWY_ALL_SVE)
endif()
# Lets loops that select between floats vectorise. No result changes.
target_compile_options(engine PRIVATE -fno-math-errno -fno-trapping-math)

if(SANITIZERS)
  target_compile_options(engine PUBLIC -O1 -g1 -fsanitize=${SANITIZERS} -fno-sanitize-recover=all)
  target_link_options(engine PUBLIC -fsanitize=${SANITIZERS})
  add_executable(engine_stress tests/native/engine_stress.cc)
  target_include_directories(engine_stress SYSTEM PRIVATE ${HIGHWAY_DIR})
  target_link_libraries(engine_stress PRIVATE engine)
  return()
endif()

add_library(tensorflow INTERFACE)
target_include_directories(tensorflow SYSTEM INTERFACE
  ${TENSORFLOW_DIR}/include
  ${TENSORFLOW_DIR}/include/external/highwayhash
  ${TENSORFLOW_DIR}/include/external/farmhash_archive/src)
target_compile_definitions(tensorflow INTERFACE _GLIBCXX_USE_CXX11_ABI=1 EIGEN_MAX_ALIGN_BYTES=64)
target_compile_options(tensorflow INTERFACE -O2)
target_link_directories(tensorflow INTERFACE ${TENSORFLOW_DIR})
target_link_libraries(tensorflow INTERFACE -l:libtensorflow_framework.so.2 -l:libtensorflow_cc.so.2)
# A Python module leaves the interpreter's symbols undefined.
target_link_options(tensorflow INTERFACE
  $<$<NOT:$<STREQUAL:$<TARGET_PROPERTY:NAME>,_eager>>:LINKER:-z,defs>)

add_library(cpu_ops OBJECT)
# Parsing TensorFlow's headers takes longer than compiling a file, so a folder is compiled as one.
foreach(folder ops adapters/cpu adapters/xla adapters/stock)
  file(GLOB sources CONFIGURE_DEPENDS cc/${folder}/*.cc)
  cmake_path(GET folder FILENAME group)
  target_sources(cpu_ops PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
endforeach()
set_target_properties(cpu_ops PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_link_libraries(cpu_ops PUBLIC engine tensorflow)

add_library(ops MODULE)
include(cmake/cuda.cmake)  # First: it links CUDA's runtime, which must come before TensorFlow.
target_link_libraries(ops PRIVATE cpu_ops)
set_target_properties(ops PROPERTIES PREFIX "" OUTPUT_NAME _ops_library)
# TensorFlow is loaded first, so no path to it is recorded.
set_target_properties(ops PROPERTIES SKIP_BUILD_RPATH ON)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
file(GLOB binding_sources CONFIGURE_DEPENDS cc/bindings/*.cc)
pybind11_add_module(_engine NO_EXTRAS ${binding_sources})
target_include_directories(_engine SYSTEM PRIVATE ${TENSORFLOW_DIR}/include/external/dlpack/include)
target_compile_definitions(_engine PRIVATE
  SEGOPS_TENSORFLOW_VERSION="${TENSORFLOW_VERSION}" SEGOPS_CUDA_TARGETS="${cuda_targets}")
target_link_libraries(_engine PRIVATE engine)

file(GLOB eager_sources CONFIGURE_DEPENDS cc/adapters/eager/*.cc)
pybind11_add_module(_eager NO_EXTRAS ${eager_sources})
target_include_directories(_eager PRIVATE ${PROJECT_SOURCE_DIR})
target_link_directories(_eager PRIVATE ${TENSORFLOW_DIR}/python)
target_link_libraries(_eager PRIVATE tensorflow -l:lib_pywrap_tensorflow_common.so)
set_target_properties(_eager PROPERTIES UNITY_BUILD ON SKIP_BUILD_RPATH ON)

if(SEGOPS_CUDA AND EXISTS ${PROJECT_SOURCE_DIR}/tests/gpu/CMakeLists.txt)
  add_subdirectory(tests/gpu EXCLUDE_FROM_ALL)
endif()
