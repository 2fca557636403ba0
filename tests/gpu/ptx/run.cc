// Runs a grid: a block at a time, and in it a warp at a time, from one barrier to the next.
#include <algorithm>
#include <string>

#include "tests/gpu/ptx/kernel.h"

namespace ptx {
namespace {

// Lanes that branch apart become separate paths. The earliest goes first, which joins them again.
class WarpRun {
 public:
  WarpRun(const Kernel& kernel, int number, SharedMemory* shared)
      : steps_(kernel.steps), warp_{number, std::vector<Register>(kernel.registers), shared} {}

  Warp& warp() { return warp_; }
  int64_t instructions() const { return instructions_; }

  void Start(Mask lanes) {
    warp_.alive = lanes;
    paths_ = {{0, lanes}};
  }

  // Gives the block's barrier at which the warp has stopped, or null if it has ended.
  const Step* Continue() {
    while (!paths_.empty()) {
      const auto next = std::find_if(paths_.begin(), paths_.end(),
                                     [this](const Path& path) { return !MustWait(path); });
      if (next == paths_.end()) {
        throw Fault("lanes wait for others that never come: " + steps_[paths_[0].step].text);
      }
      Path path = *next;
      const auto later = paths_.erase(next);
      const Step* barrier = Follow(path, later == paths_.end() ? -1 : later->step);
      Add(path);
      if (barrier != nullptr) return barrier;
    }
    return nullptr;
  }

 private:
  struct Path {
    int step;
    Mask lanes;
  };

  void Add(const Path& path) {
    if (path.lanes == 0) return;
    const auto at = std::find_if(paths_.begin(), paths_.end(),
                                 [&](const Path& other) { return other.step >= path.step; });
    if (at != paths_.end() && at->step == path.step) {
      at->lanes |= path.lanes;
    } else {
      paths_.insert(at, path);
    }
  }

  // Stricter than a recent card, and as strict as the oldest: members must be at the same step.
  bool MustWait(const Path& path) const {
    const Step& step = steps_[path.step];
    if (step.kind == Step::Kind::kBlockBarrier) return path.lanes != warp_.alive;
    if (step.members < 0) return false;
    const Mask members = warp_.registers[step.members][__builtin_ctz(path.lanes)];
    return (members & warp_.alive & ~path.lanes) != 0;
  }

  // Stops at step `stop`, or where the path branches, ends or waits.
  const Step* Follow(Path& path, int stop) {
    while (path.step != stop && !MustWait(path)) {
      const Step& step = steps_[path.step++];
      instructions_ += step.is_counted;
      Mask active = path.lanes;
      if (step.guard >= 0) {
        active &= LanesWhere(warp_.registers[step.guard]) ^ -Mask{step.guard_is_negated};
      }
      if (active == 0) continue;
      switch (step.kind) {
        case Step::Kind::kAction:
          Act(step, active);
          break;
        case Step::Kind::kWarpBarrier:
          warp_.shared->PassBarrier(warp_.number);
          break;
        case Step::Kind::kBlockBarrier:
          return &step;
        case Step::Kind::kBranch:
        case Step::Kind::kExit:
          path.lanes &= ~active;
          if (step.kind == Step::Kind::kBranch) Add({step.target, active});
          if (step.kind == Step::Kind::kExit) warp_.alive &= ~active;
          return nullptr;
      }
    }
    return nullptr;
  }

  void Act(const Step& step, Mask active) {
    try {
      step.action(warp_, active);
    } catch (const Fault& fault) {
      throw Fault(fault.what() + (": " + step.text));
    }
  }

  const std::vector<Step>& steps_;
  Warp warp_;
  std::vector<Path> paths_;  // In the order of their steps.
  int64_t instructions_ = 0;
};

void RunBlock(std::vector<WarpRun>& warps, SharedMemory& shared) {
  std::vector<const Step*> barriers(warps.size());
  for (bool waiting = true; waiting; shared.PassBarrier()) {
    Mask ayes = 0;
    waiting = false;
    for (size_t w = 0; w < warps.size(); ++w) {
      const Warp& warp = warps[w].warp();
      const Step* barrier = barriers[w] = warps[w].Continue();
      waiting |= barrier != nullptr;
      if (barrier && barrier->vote >= 0)
        ayes |= LanesWhere(warp.registers[barrier->vote]) & warp.alive;
    }
    for (size_t w = 0; w < warps.size(); ++w) {
      if (barriers[w] == nullptr || barriers[w]->vote < 0) continue;
      warps[w].warp().registers[barriers[w]->outcome].fill(ayes != 0);
    }
  }
}

struct AllowedBytes {
  explicit AllowedBytes(std::vector<char> bytes) : data(std::move(bytes)) {
    Allow(data.data(), data.size());
  }
  ~AllowedBytes() { Forbid(data.data()); }

  std::vector<char> data;
};

}  // namespace

int64_t Run(const Kernel& kernel, const Grid& grid, const std::vector<char>& given) {
  const bool in_reverse = grid.in_reverse && !kernel.polls;
  const int num_warps = (grid.threads + kLanes - 1) / kLanes;
  const AllowedBytes parameters(given);
  const AllowedBytes local(std::vector<char>(num_warps * kLanes * kernel.local_bytes + 1, 0x5A));
  SharedMemory shared(kernel.shared_bytes, num_warps, /*finds_races=*/!kernel.polls);
  std::vector<WarpRun> warps;
  for (int w = 0; w < num_warps; ++w) {
    warps.emplace_back(kernel, in_reverse ? num_warps - 1 - w : w, &shared);
  }

  for (uint32_t turn = 0; turn < grid.blocks; ++turn) {
    shared.StartBlock();
    for (WarpRun& run : warps) {
      const uint32_t first = run.warp().number * kLanes;
      for (const Kernel::Preset& preset : kernel.presets) {
        if (turn > 0 && !preset.varies_by_block) continue;
        for (uint32_t thread = first; thread < first + kLanes; ++thread) {
          run.warp().registers[preset.target][thread - first] = preset.value(
              {thread, grid.threads, in_reverse ? grid.blocks - 1 - turn : turn, grid.blocks,
               parameters.data.data(), &local.data[thread * kernel.local_bytes]});
        }
      }
      run.Start(~Mask{0} >> (kLanes - std::min<int>(kLanes, grid.threads - first)));
    }
    RunBlock(warps, shared);
  }
  int64_t instructions = 0;
  for (const WarpRun& run : warps) instructions += run.instructions();
  return instructions;
}

}  // namespace ptx
