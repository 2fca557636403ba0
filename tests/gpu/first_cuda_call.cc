// Prints the error that an op would get from the real backend.
#include <iostream>

#include "cuda/backend.h"

int main() {
  int target;
  const segops::Status status = segops::gpu::SetBytes(nullptr, &target, 0, sizeof(target));
  std::cout << (status.ok() ? "" : status.message());
}
