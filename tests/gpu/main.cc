// Usage: gpu_engine_test [NAME [SEED_FACTOR]]. Without a name, lists the tests.
#include <iostream>

#include "tests/gpu/inputs.h"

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
  const Test& test = Tests().at(argv[1]);
  for (int seed = 0; seed < test.seeds * (argc > 2 ? std::stoi(argv[2]) : 1); ++seed) {
    try {
      Inputs inputs(seed);
      test.body(inputs);
    } catch (const std::runtime_error& error) {
      std::cerr << argv[1] << ", seed " << seed << ": " << error.what() << "\n";
      return 1;
    }
  }
}
