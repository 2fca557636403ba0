// Sources of keys: the segment of each entry, read a block at a time so that no copy of them all
// is ever made.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "cc/core/views.h"
#include "cc/cpu/reduce/rows.h"

namespace segops {

using KeyBlock = int64_t[kBatchEntries];

// A negative key drops its entry; one at or above `limit` is an error.
class Keys {
 public:
  Keys(int64_t size, int64_t limit) : size_(size), limit_(limit) {}

  int64_t size() const { return size_; }
  int64_t limit() const { return limit_; }

  // Returns keys [begin, begin + count), at most a block of them, in `block` or where they lie.
  virtual const int64_t* Read(int64_t begin, int64_t count, int64_t* block) const = 0;

  int64_t At(int64_t entry) const {
    int64_t key;
    return *Read(entry, 1, &key);
  }

  // Calls visit(first entry, keys, count) on consecutive blocks while it returns true.
  template <class Visitor>
  bool ForEachBlock(int64_t begin, int64_t end, Visitor&& visit,
                    int64_t block_size = kBatchEntries) const {
    alignas(64) KeyBlock block;
    for (; begin < end; begin += block_size) {
      const int64_t count = std::min(block_size, end - begin);
      if (!visit(begin, Read(begin, count, block), count)) return false;
    }
    return true;
  }

 protected:
  ~Keys() = default;

 private:
  int64_t size_;
  int64_t limit_;
};

class ArrayKeys final : public Keys {
 public:
  // Entries are also dropped where `mask`, if present, is negative. A negative key that is not
  // masked is then an error.
  ArrayKeys(Isa isa, const IndexArray& array, int64_t limit, const IndexArray& mask = {})
      : Keys(array.size, limit), kernels_(IndexKernelsFor(isa)), array_(array), mask_(mask) {}

  const int64_t* Read(int64_t begin, int64_t count, int64_t* block) const override;

 private:
  const IndexKernels& kernels_;
  IndexArray array_;
  IndexArray mask_;
};

// Keys made from the tuples along the last axis of `indices`: the sum of coordinate * stride.
class TupleKeys final : public Keys {
 public:
  static constexpr int64_t kError = std::numeric_limits<int64_t>::max();
  static constexpr int64_t kDrop = -1;

  // A tuple with a coordinate outside its axis gets `outside_key`.
  TupleKeys(Isa isa, const IndexArray& indices, int64_t size, TupleAxes axes, int64_t limit,
            int64_t outside_key = kError)
      : Keys(size, limit),
        kernels_(IndexKernelsFor(isa)),
        indices_(indices),
        axes_(std::move(axes)),
        outside_key_(outside_key) {}

  const int64_t* Read(int64_t begin, int64_t count, int64_t* block) const override;

 private:
  const IndexKernels& kernels_;
  IndexArray indices_;
  TupleAxes axes_;
  int64_t outside_key_;
};

}  // namespace segops
