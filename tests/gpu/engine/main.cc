// Compares the GPU engine with the CPU's. Usage: PROGRAM [NAME | all [SEED_FACTOR]]
//
// Without a name, lists the tests. `all` leaves out those whose names begin with Slow.
#include <iostream>

#include "tests/gpu/engine/inputs.h"

namespace segops::testing {
namespace {

struct Test {
  int seeds;
  void (*body)(Inputs&);
};

std::map<std::string, Test>& Tests() {
  static std::map<std::string, Test> tests;
  return tests;
}

bool Passes(const std::string& name, const Test& test, double seed_factor) {
  std::cout << name << std::flush;
  for (int seed = 0; seed < test.seeds * seed_factor; ++seed) {
    try {
      Inputs inputs(seed);
      test.body(inputs);
    } catch (const std::runtime_error& error) {
      std::cout << " FAILS with seed " << seed << ": " << error.what() << std::endl;
      return false;
    }
  }
  std::cout << " passes" << std::endl;
  return true;
}

}  // namespace

bool AddTest(const char* name, int seeds, void (*body)(Inputs&)) {
  return Tests().emplace(name, Test{seeds, body}).second;
}

}  // namespace segops::testing

int main(int argc, char** argv) {
  using namespace segops::testing;
  if (argc == 1) {
    for (const auto& [name, test] : Tests()) std::cout << name << "\n";
    return 0;
  }
  if (const segops::Status cards = segops::gpu::CheckCards(); !cards.ok()) {
    std::cerr << "The kernels cannot run, since " << cards.message() << "\n";
    return 1;
  }
  int passed = 0, failed = 0;
  for (const auto& [name, test] : Tests()) {
    if (name != argv[1] && (std::string_view(argv[1]) != "all" || name.find("Slow") == 0)) continue;
    ++(Passes(name, test, argc > 2 ? std::stod(argv[2]) : 1) ? passed : failed);
  }
  return failed > 0 || passed == 0;
}
