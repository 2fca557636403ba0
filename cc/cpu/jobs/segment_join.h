// Joins strings by segment. A template, so that it can write the host's own string type in place.
#pragma once

#include <cstring>
#include <string>
#include <string_view>

#include "cc/core/checks.h"
#include "cc/cpu/grouping/keys.h"
#include "cc/cpu/runtime/buffer.h"
#include "cc/cpu/runtime/ranges.h"

namespace segops {

// Cuts the inputs into runs and reads each twice, in order: to measure what it adds to every
// output, and to copy. Sorting by segment instead would read the strings at random, which is
// slower.
template <class String>
class SegmentJoin {
 public:
  // `inputs` has a row of `cols` strings per id.
  SegmentJoin(CpuContext& context, const IndexArray& segment_ids, int64_t num_segments,
              const String* inputs, int64_t cols, std::string_view separator)
      : context_(context),
        segment_ids_(segment_ids),
        keys_(context.isa(), segment_ids, num_segments),
        inputs_(inputs),
        cols_(cols),
        cells_(num_segments * cols),
        separator_(std::string(separator).append(kShort, 0)),
        separator_size_(separator.size()) {}

  // `out` has a row of empty strings per segment. Each is allocated once, and gets its segment's
  // strings in their order. Names the first bad id.
  Status Run(String* out) {
    const auto check = [&] { return CheckInRange(segment_ids_, keys_.limit()); };
    if (cells_ == 0) return check();
    // A run keeps a slot per output, so many outputs get few runs.
    runs_ = std::min<int64_t>({TaskCount(keys_.size(), cols_ * kStringCost), context_.num_threads(),
                               2 + keys_.size() / keys_.limit()});
    SEGOPS_TRY(slots_.Allocate(context_, runs_, cells_));
    // The strings fit in memory already; only the separators can multiply.
    SEGOPS_TRY(CheckRoomFor(keys_.size() * cols_, separator_size_));
    SEGOPS_TRY(
        Explain(context_.ParallelFor(runs_, [&](int64_t run) { return Measure(run); }), check));
    SEGOPS_TRY(ForEachRange(context_, cells_, 4 * kStringCost,
                            [&](int64_t begin, int64_t end) { return Allocate(begin, end, out); }));
    return context_.ParallelFor(runs_, [&](int64_t run) { return Copy(run); });
  }

 private:
  static constexpr int64_t kStringCost = 64;
  static constexpr int64_t kPrefetchDistance = 16;
  // Most strings are short, where one move of a fixed size beats a call to memcpy.
  static constexpr int64_t kShort = 16;

  // The bytes of one output that one run has yet to write.
  struct Slot {
    char* next;
    int64_t size;

    // `readable` bytes may be read from `bytes`.
    void Append(const char* bytes, int64_t count, int64_t readable) {
      if (count <= kShort && readable >= kShort && size >= kShort) {
        std::memcpy(next, bytes, kShort);
      } else {
        std::memcpy(next, bytes, count);
      }
      next += count;
      size -= count;
    }
  };

  // Strings cannot report a failed allocation, so a large one is tried out first.
  Status CheckRoomFor(int64_t count, int64_t bytes_each) const {
    if (static_cast<double>(count) * bytes_each < (1 << 20)) return {};
    return Buffer<char>().Allocate(context_, count, bytes_each);
  }

  // Calls visit(slot, string) for each string of a run.
  template <bool kPrefetchBytes, class Visitor>
  Status ForEachString(int64_t run, const Visitor& visit) const {
    Slot* const slots = &slots_[run * cells_];
    const auto visit_block = [&, cols = cols_](int64_t first, const int64_t* segments,
                                               int64_t count) {
      if (!IndexKernelsFor(context_.isa()).all_below(segments, count, keys_.limit())) return false;
      const String* string = inputs_ + first * cols;
      for (int64_t i = 0; i < count; ++i) {
        __builtin_prefetch(slots + segments[std::min(i + 2 * kPrefetchDistance, count - 1)] * cols);
        if (kPrefetchBytes) {
          const char* target =
              slots[segments[std::min(i + kPrefetchDistance, count - 1)] * cols].next;
          __builtin_prefetch(target);
          __builtin_prefetch(target + 2 * kShort);
        }
        for (int64_t col = 0; col < cols; ++col) visit(slots[segments[i] * cols + col], *string++);
      }
      return true;
    };
    const int64_t begin = PartBegin(keys_.size(), runs_, run),
                  end = PartBegin(keys_.size(), runs_, run + 1);
    return keys_.ForEachBlock(begin, end, visit_block) ? Status() : BadValue();
  }

  // Counts a separator after every string.
  Status Measure(int64_t run) {
    std::fill_n(&slots_[run * cells_], cells_, Slot{});
    return ForEachString<false>(run, [extra = separator_size_](Slot& slot, const String& string) {
      slot.size += string.size() + extra;
    });
  }

  Status Allocate(int64_t begin, int64_t end, String* out) {
    for (int64_t cell = begin; cell < end; ++cell) {
      int64_t size = 0;
      for (int64_t run = 0; run < runs_; ++run) size += slots_[run * cells_ + cell].size;
      size = std::max<int64_t>(size - separator_size_, 0);
      SEGOPS_TRY(CheckRoomFor(size, 1));
      out[cell].resize_uninitialized(size);
      char* next = out[cell].mdata();
      for (int64_t run = 0; run < runs_; ++run) {
        Slot& slot = slots_[run * cells_ + cell];
        slot = {next, std::min(slot.size, size)};  // Leaves no room for the last separator.
        next += slot.size;
        size -= slot.size;
      }
    }
    return {};
  }

  Status Copy(int64_t run) {
    return ForEachString<true>(run, [separator = separator_.data(), size = separator_size_](
                                        Slot& shared, const String& string) {
      Slot slot = shared;  // A copy that the bytes written cannot alias.
      slot.Append(string.data(), string.size(), string.capacity());
      if (slot.size > 0 && size == 1) {
        slot.Append(separator, 1, 1);
      } else if (slot.size > 0 && size > 1) {
        slot.Append(separator, size, kShort);
      }
      shared = slot;
    });
  }

  CpuContext& context_;
  const IndexArray segment_ids_;
  const ArrayKeys keys_;
  const String* const inputs_;
  const int64_t cols_;
  const int64_t cells_;
  const std::string separator_;  // Padded, so that kShort bytes can be read.
  const int64_t separator_size_;
  int64_t runs_ = 0;
  Buffer<Slot> slots_;
};

}  // namespace segops
