#include "cc/cpu/grouping/sort_entries.h"

#include <cstring>

#include "cc/core/checks.h"
#include "cc/cpu/grouping/radix_sort.h"
#include "cc/cpu/runtime/ranges.h"
#include "hwy/cache_control.h"

namespace segops {
namespace {

// Writing to more buckets at once overflows the first cache.
constexpr int kMaxBucketBits = 8;
constexpr int kBucketSizeBits = 10;
constexpr int64_t kItemCost = 48;

// One pass over memory deals the entries into buckets by the top bits of their keys. Each bucket is
// then sorted and unpacked in cache. An item is key << payload_bits | payload, where the payload is
// the entry's row if that is all it needs, and its position otherwise.
template <class Item>
class Sorter {
 public:
  Sorter(CpuContext& context, const Keys& keys, OwnedPlan* plan, int64_t carried_row_limit,
         int payload_bits)
      : context_(context),
        keys_(keys),
        plan_(*plan),
        rows_(plan->rows),
        weights_(plan->weights),
        carried_row_limit_(carried_row_limit),
        payload_bits_(payload_bits),
        low_bits_(
            std::max(0, BitsFor(keys.limit()) -
                            std::clamp(BitsFor(keys.size()) - kBucketSizeBits, 0, kMaxBucketBits))),
        num_buckets_(int64_t{1} << (BitsFor(keys.limit()) - low_bits_)),
        // Few parts, since neighbours in a bucket share cache lines.
        num_parts_(std::min<int64_t>(TaskCount(keys.size(), kItemCost), 2 * context.num_threads())),
        starts_(num_buckets_ + 1) {}

  Status Run(Buffer<int64_t>* distinct) {
    SEGOPS_TRY(cursors_.Allocate(context_, num_parts_, num_buckets_));
    SEGOPS_TRY(context_.ParallelFor(num_parts_, [this](int64_t part) { return Count(part); }));
    int64_t size = 0;
    for (int64_t bucket = 0; bucket < num_buckets_; starts_[++bucket] = size) {
      for (int64_t part = 0; part < num_parts_; ++part) {
        size += std::exchange(cursors_[part * num_buckets_ + bucket], size);
      }
    }
    SEGOPS_TRY(AllocateItems(size));
    SEGOPS_TRY(context_.ParallelFor(num_parts_, [this](int64_t part) { return Deal(part); }));
    SEGOPS_TRY(OpenGroups());
    SEGOPS_TRY(ForEachSegmentRange(
        context_, starts_, kItemCost,
        [this](int64_t first, int64_t last) { return SortBuckets(first, last); }));
    groups_.Finish(size, &plan_, distinct);
    return {};
  }

 private:
  Status AllocateItems(int64_t size) {
    SEGOPS_TRY(plan_.own_rows.Allocate(context_, size));
    plan_.rows = IndexArray::Of(plan_.own_rows);
    if (weights_.present()) {
      SEGOPS_TRY(plan_.own_weights.Allocate(context_, size, weights_.entry_bytes()));
      plan_.weights.data = plan_.own_weights.data();
    }
    if constexpr (sizeof(Item) == sizeof(int64_t)) {
      items_ = reinterpret_cast<Item*>(plan_.own_rows.data());  // Unpacked in place.
    } else {
      SEGOPS_TRY(own_items_.Allocate(context_, size));
      items_ = own_items_.data();
    }
    return {};
  }

  Status OpenGroups() {
    // Unpack writes one key past the last that it finds.
    const auto room = [&](int64_t b) {
      return std::min<uint64_t>(starts_[b + 1] - starts_[b], (uint64_t{1} << low_bits_) + 1);
    };
    int64_t capacity = 0;
    for (int64_t b = 0; b < num_buckets_; ++b) capacity += room(b);
    SEGOPS_TRY(groups_.Allocate(context_, capacity, num_buckets_));
    for (int64_t b = 0, start = 0; b < num_buckets_; start += room(b++))
      bucket_groups_[b] = groups_.Open(b, start);
    return {};
  }

  template <class Visitor>
  Status ForEachBlockOf(int64_t part, const Visitor& visit) const {
    const int64_t begin = PartBegin(keys_.size(), num_parts_, part);
    const int64_t end = PartBegin(keys_.size(), num_parts_, part + 1);
    return keys_.ForEachBlock(begin, end, visit) ? Status() : BadValue();
  }

  Status Count(int64_t part) {
    int64_t counts[1 << kMaxBucketBits] = {};
    SEGOPS_TRY(ForEachBlockOf(part, [&](int64_t, const int64_t* keys, int64_t count) {
      const int shift = low_bits_;
      const uint64_t limit = keys_.limit();
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; ++i) {
        if (static_cast<uint64_t>(keys[i]) < limit) {
          ++counts[keys[i] >> shift];
        } else if (keys[i] >= 0) {
          return false;
        }
      }
      return true;
    }));
    std::copy_n(counts, num_buckets_, &cursors_[part * num_buckets_]);
    return {};
  }

  Status Deal(int64_t part) {
    Item* cursors[1 << kMaxBucketBits];
    for (int64_t b = 0; b < num_buckets_; ++b) {
      cursors[b] = items_ + cursors_[part * num_buckets_ + b];
    }
    const auto deal = [&](const int64_t* keys, int64_t count, uint64_t payload_limit,
                          auto payload_of) {
      const int shift = low_bits_, bits = payload_bits_;
      for (int64_t i = 0; i < count; ++i) {
        const int64_t key = keys[i];
        if (key < 0) continue;
        const uint64_t payload = payload_of(i);
        if (payload >= payload_limit) return false;
        Item* slot = cursors[key >> shift]++;
        *slot = Item(key) << bits | payload;
        hwy::Prefetch(slot + 64 / sizeof(Item));
      }
      return true;
    };
    return ForEachBlockOf(part, [&](int64_t first, const int64_t* keys, int64_t count) {
      if (carried_row_limit_ == 0) {
        return deal(keys, count, keys_.size(), [first](int64_t i) { return first + i; });
      }
      return rows_.Visit([&](auto* rows) {
        return deal(keys, count, carried_row_limit_,
                    [block = rows + first](int64_t i) -> int64_t { return block[i]; });
      });
    });
  }

  Status SortBuckets(int64_t first, int64_t last) {
    int64_t largest = 0;
    for (int64_t b = first; b < last; ++b) largest = std::max(largest, starts_[b + 1] - starts_[b]);
    Buffer<Item> spare;
    SEGOPS_TRY(spare.Allocate(context_, largest));
    for (int64_t bucket = first; bucket < last; ++bucket) {
      const int64_t begin = starts_[bucket], size = starts_[bucket + 1] - begin;
      Unpack(RadixSort(items_ + begin, spare.data(), size, payload_bits_, low_bits_), begin, size,
             bucket_groups_[bucket]);
    }
    return {};
  }

  void Unpack(const Item* sorted, int64_t begin, int64_t size, GroupWriter::Part* groups) {
    const int bits = payload_bits_;
    const Item mask = (Item(1) << bits) - 1;
    int64_t *keys = groups->keys, *offsets = groups->offsets, *rows = &plan_.own_rows[begin];
    int64_t count = 0, previous = -1;
    // Writes always and advances on a change, which avoids an unpredictable branch.
    for (int64_t i = 0; i < size; ++i) {
      const Item item = sorted[i];
      const int64_t key = item >> bits;
      rows[i] = item & mask;
      keys[count] = key;
      offsets[count] = begin + i;
      count += key != previous;
      previous = key;
    }
    groups->count = count;
    if (weights_.present()) {
      GatherWeights(weights_, rows, size, &plan_.own_weights[begin * weights_.entry_bytes()]);
    }
    if (rows_.present() && carried_row_limit_ == 0) GatherIndices(rows_, rows, size, rows);
  }

  CpuContext& context_;
  const Keys& keys_;
  OwnedPlan& plan_;
  const IndexArray rows_;
  const Weights weights_;
  const int64_t carried_row_limit_;  // 0 when the payload is the position.
  const int payload_bits_;
  const int low_bits_;  // Of a key, below those that name its bucket.
  const int64_t num_buckets_;
  const int64_t num_parts_;
  std::vector<int64_t> starts_;
  Buffer<int64_t> cursors_;
  Buffer<Item> own_items_;
  Item* items_ = nullptr;
  GroupWriter groups_;
  GroupWriter::Part* bucket_groups_[1 << kMaxBucketBits];
};

}  // namespace

Status GroupWriter::Allocate(CpuContext& context, int64_t capacity, int64_t num_parts) {
  parts_.resize(num_parts);
  SEGOPS_TRY(keys_.Allocate(context, capacity));
  return offsets_.Allocate(context, capacity + 1);
}

GroupWriter::Part* GroupWriter::Open(int64_t part, int64_t start) {
  return &(parts_[part] = {&keys_[start], &offsets_[start], 0});
}

void GroupWriter::Finish(int64_t num_entries, OwnedPlan* plan, Buffer<int64_t>* distinct) {
  int64_t count = 0;
  for (const Part& part : parts_) {
    if (part.count > 0 && part.keys != &keys_[count]) {
      std::memmove(&keys_[count], part.keys, part.count * sizeof(int64_t));
      std::memmove(&offsets_[count], part.offsets, part.count * sizeof(int64_t));
    }
    count += part.count;
  }
  offsets_[count] = num_entries;
  keys_.Truncate(count);
  offsets_.Truncate(count + 1);
  *distinct = std::move(keys_);
  plan->own_offsets = std::move(offsets_);
  plan->offsets = plan->own_offsets;
}

Status SortIntoGroups(CpuContext& context, const Keys& keys, int64_t row_limit, OwnedPlan* plan,
                      Buffer<int64_t>* distinct) {
  if (!plan->rows.present() || plan->weights.present()) row_limit = 0;
  const int payload_bits = BitsFor(row_limit > 0 ? row_limit : keys.size());
  return BitsFor(keys.limit()) + payload_bits <= 64
             ? Sorter<uint64_t>(context, keys, plan, row_limit, payload_bits).Run(distinct)
             : Sorter<__uint128_t>(context, keys, plan, row_limit, payload_bits).Run(distinct);
}

}  // namespace segops
