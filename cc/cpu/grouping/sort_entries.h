// The sort behind GroupDistinct.
#pragma once

#include <vector>

#include "cc/cpu/grouping/keys.h"
#include "cc/cpu/grouping/owned_plan.h"

namespace segops {

// Collects the distinct keys and their offsets from tasks that cannot know how many precede theirs.
// Each writes into room for the most it could find, and Finish closes the gaps.
class GroupWriter {
 public:
  struct alignas(64) Part {
    int64_t* keys = nullptr;
    int64_t* offsets = nullptr;
    int64_t count = 0;
  };

  Status Allocate(CpuContext& context, int64_t capacity, int64_t num_parts);
  Part* Open(int64_t part, int64_t start);
  void Finish(int64_t num_entries, OwnedPlan* plan, Buffer<int64_t>* distinct);

 private:
  Buffer<int64_t> keys_;
  Buffer<int64_t> offsets_;
  std::vector<Part> parts_;
};

// As GroupDistinct, always sorting.
Status SortIntoGroups(CpuContext& context, const Keys& keys, int64_t row_limit, OwnedPlan* plan,
                      Buffer<int64_t>* distinct);

}  // namespace segops
