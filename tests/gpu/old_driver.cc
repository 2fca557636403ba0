// As much of libcuda.so.1 as CUDA's runtime needs to find that it is too old.
extern "C" __attribute__((visibility("default"))) int cuDriverGetVersion(int* version) {
  *version = 11040;
  return 0;
}
