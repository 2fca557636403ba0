// For the runner's own tests. Usage: run_ptx BLOCKS THREADS [reverse] < PTX
//
// Runs the kernel `test` on a pointer to 64 zeroed words of 8 bytes. Prints them, and then the
// number of instructions.
#include <iostream>
#include <sstream>

#include "tests/gpu/ptx/kernel.h"

int main(int argc, char** argv) {
  std::vector<uint64_t> words(64);
  const uint64_t* pointer = words.data();
  ptx::Allow(pointer, 8 * words.size());
  try {
    const ptx::Kernel kernel(ptx::Source((std::ostringstream() << std::cin.rdbuf()).str()), "test");
    const ptx::Grid grid{static_cast<uint32_t>(std::stoi(argv[1])),
                         static_cast<uint32_t>(std::stoi(argv[2])), argc > 3};
    const auto* bytes = reinterpret_cast<const char*>(&pointer);
    const int64_t instructions = ptx::Run(kernel, grid, {bytes, bytes + sizeof(pointer)});
    for (uint64_t word : words) std::cout << word << " ";
    std::cout << instructions << "\n";
  } catch (const ptx::Fault& fault) {
    std::cerr << fault.what() << "\n";
    return 1;
  }
}
