#include "cc/cpu/grouping/grouping.h"

#include <atomic>
#include <numeric>
#include <vector>

#include "cc/core/checks.h"
#include "cc/cpu/grouping/sort_entries.h"
#include "cc/cpu/runtime/ranges.h"

namespace segops {
namespace {

constexpr int64_t kKeyCost = 16;

// Cuts the keys into `parts`, and calls visitor_for(part)(key, entry, previous key) at the first
// entry of each key. Returns whether the keys are in order and in range. Whatever they are, each
// part sees only rising keys, above those of the parts before it.
template <class VisitorFor>
bool VisitSortedKeys(CpuContext& context, const Keys& keys, int64_t parts,
                     const VisitorFor& visitor_for) {
  const int64_t size = keys.size();
  if (size == 0) return true;
  if (keys.At(0) < 0) return false;
  for (int64_t part = 1, lowest = 0; part <= parts; ++part) {
    const int64_t key = keys.At(PartBegin(size, parts, part) - 1);
    if (key < lowest || key >= keys.limit()) return false;
    lowest = key;
  }
  const IndexKernels& kernels = IndexKernelsFor(context.isa());
  std::atomic<bool> in_order = true;
  const auto visit_part = [&](int64_t part) {
    const int64_t begin = PartBegin(size, parts, part), end = PartBegin(size, parts, part + 1);
    const int64_t highest = keys.At(end - 1);
    int64_t last_seen = begin == 0 ? -1 : keys.At(begin - 1);
    auto visit = visitor_for(part);
    const auto visit_block = [&](int64_t first, const int64_t* block, int64_t count) {
      int32_t changes[kBatchEntries];
      int64_t previous = last_seen;
      const int64_t found = kernels.find_changes(block, count, previous, changes);
      for (int64_t c = 0; c < found; ++c) {
        const int64_t key = block[changes[c]];
        if (key < previous || key > highest) return false;
        visit(key, first + changes[c], previous);
        previous = key;
      }
      last_seen = previous;
      return true;
    };
    if (in_order && !keys.ForEachBlock(begin, end, visit_block)) in_order = false;
    return Status();
  };
  return context.ParallelFor(parts, visit_part).ok() && in_order;
}

}  // namespace

bool LooksSorted(const Keys& keys) {
  const int64_t samples = std::min<int64_t>(keys.size(), 16);
  int64_t previous = 0;
  for (int64_t sample = 0; sample < samples; ++sample) {
    const int64_t key = keys.At(PartBegin(keys.size(), samples, sample));
    if (key < previous) return false;
    previous = key;
  }
  return true;
}

Status SplitSorted(CpuContext& context, const Keys& keys, OwnedPlan* plan, bool* sorted) {
  const int64_t size = keys.size();
  SEGOPS_TRY(plan->own_offsets.Allocate(context, keys.limit() + 1));
  int64_t* offsets = plan->own_offsets.data();
  plan->offsets = plan->own_offsets;
  *sorted = VisitSortedKeys(context, keys, TaskCount(size, kKeyCost), [offsets](int64_t) {
    return [offsets](int64_t key, int64_t entry, int64_t previous) {
      offsets[key] = entry;
      if (key > previous + 1) std::fill(offsets + previous + 1, offsets + key, entry);
    };
  });
  if (*sorted) {
    std::fill(offsets + (size == 0 ? 0 : keys.At(size - 1) + 1), offsets + keys.limit() + 1, size);
  }
  return {};
}

Status GroupDistinct(CpuContext& context, const Keys& keys, OwnedPlan* plan,
                     Buffer<int64_t>* distinct, int64_t row_limit) {
  if (LooksSorted(keys)) {
    const int64_t parts = TaskCount(keys.size(), kKeyCost);
    GroupWriter groups;
    SEGOPS_TRY(groups.Allocate(context, keys.size(), parts));
    const bool sorted = VisitSortedKeys(context, keys, parts, [&](int64_t part) {
      GroupWriter::Part* own = groups.Open(part, PartBegin(keys.size(), parts, part));
      return [own](int64_t key, int64_t entry, int64_t) {
        own->keys[own->count] = key;
        own->offsets[own->count++] = entry;
      };
    });
    if (sorted) {
      groups.Finish(keys.size(), plan, distinct);
      return {};
    }
  }
  return SortIntoGroups(context, keys, row_limit, plan, distinct);
}

Status Group(CpuContext& context, const Keys& keys, OwnedPlan* plan, int64_t row_limit) {
  bool sorted = false;
  if (LooksSorted(keys)) SEGOPS_TRY(SplitSorted(context, keys, plan, &sorted));
  if (sorted) return {};

  Buffer<int64_t> distinct, offsets;
  SEGOPS_TRY(SortIntoGroups(context, keys, row_limit, plan, &distinct));
  SEGOPS_TRY(offsets.Allocate(context, keys.limit() + 1));
  int64_t* next = offsets.data();
  for (int64_t i = 0; i < distinct.size(); ++i) {
    while (next <= &offsets[distinct[i]]) *next++ = plan->offsets[i];
  }
  std::fill(next, offsets.data() + offsets.size(), plan->num_entries());
  plan->own_offsets = std::move(offsets);
  plan->offsets = plan->own_offsets;
  return {};
}

Status RankKeys(CpuContext& context, const Keys& keys, int64_t* ranks, Buffer<int64_t>* distinct) {
  OwnedPlan plan;
  SEGOPS_TRY(GroupDistinct(context, keys, &plan, distinct));
  if (plan.num_entries() < keys.size()) std::fill_n(ranks, keys.size(), -1);
  return ForEachSegmentRange(
      context, plan.offsets, kEntryOverhead, [&](int64_t first, int64_t last) {
        for (int64_t rank = first; rank < last; ++rank) {
          for (int64_t i = plan.offsets[rank]; i < plan.offsets[rank + 1]; ++i) {
            ranks[plan.row(i)] = rank;
          }
        }
        return Status();
      });
}

void WritePositions(CpuContext& context, const SegmentPlan& plan, int64_t* out) {
  if (!plan.rows.present()) return std::iota(out, out + plan.num_entries(), 0);
  IndexKernelsFor(context.isa()).to_int64(plan.rows, 0, plan.num_entries(), out);
}

Status WriteKeys(CpuContext& context, const TupleKeys& keys, int64_t* out) {
  return ForEachRange(context, keys.size(), kEntryOverhead, [&](int64_t begin, int64_t end) {
    keys.Read(begin, end - begin, out + begin);
    return IndexKernelsFor(context.isa()).all_below(out + begin, end - begin, keys.limit())
               ? Status()
               : BadValue();
  });
}

}  // namespace segops
