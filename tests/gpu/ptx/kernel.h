// A kernel, decoded into steps that each act on a whole warp.
#pragma once

#include <list>

#include "tests/gpu/ptx/machine.h"
#include "tests/gpu/ptx/source.h"

namespace ptx {

struct Step {
  enum class Kind { kAction, kBranch, kExit, kWarpBarrier, kBlockBarrier };

  Kind kind = Kind::kAction;
  Action action;
  int guard = -1;  // A register, if not every lane takes the step.
  bool guard_is_negated = false;
  int members = -1;  // The register that names the lanes which must take the step together.
  int target = -1;   // Where a branch leads.
  int vote = -1, outcome = -1;  // For a barrier that tells whether any thread's predicate holds.
  bool is_counted = true;       // Moves and loads of parameters mostly vanish in machine code.
  std::string text;
};

// What a thread knows when it starts.
struct Place {
  uint32_t thread, threads, block, blocks;
  const char* parameters;
  const char* local;
};

struct Kernel {
  // Throws if any instruction is unknown, whether or not it would run.
  Kernel(const Source& source, const std::string& name);

  struct Preset {
    int target;
    std::function<uint64_t(const Place&)> value;
    bool varies_by_block;
  };

  std::vector<Step> steps;
  std::vector<Preset> presets;
  std::vector<Range> parameters;  // Within their block.
  int registers = 0, parameter_bytes = 0, shared_bytes = 0, local_bytes = 0;
  // It polls memory, as CUB's scans do for earlier blocks, and may rely on warps moving as one.
  bool polls = false;
  std::list<std::vector<uint64_t>> globals;
};

struct Grid {
  uint32_t blocks, threads;
  bool in_reverse;  // A result that depends on the order of blocks or warps has a race.
};

// Returns the number of counted instructions that warps took.
int64_t Run(const Kernel& kernel, const Grid& grid, const std::vector<char>& parameters);

}  // namespace ptx
