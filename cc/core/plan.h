// What to reduce: the inputs as users give them, and the plan they all turn into.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "cc/core/views.h"

namespace segops {

// Segment s owns entries [offsets[s], offsets[s + 1]).
struct SegmentPlan {
  Span<const int64_t> offsets;
  IndexArray rows = {};  // Absent when entry i reads row i.
  Weights weights = {};

  int64_t row(int64_t entry) const { return rows.present() ? rows[entry] : entry; }
  int64_t num_segments() const { return offsets.size() - 1; }
  int64_t num_entries() const { return offsets.back(); }
};

// Entries that were grouped beforehand. Segment s owns those at order[offsets[s] : offsets[s + 1]].
// `rows`, and `weights` unless null, are theirs in that order. These three have an item for every
// entry, with the dropped ones last. It comes from a user, so a job must check what it reads.
struct PreparedPlan {
  const int64_t *offsets, *order, *rows;
  const void* weights;
};

// Entry i belongs to segment segment_ids[i].
struct SegmentEntries {
  IndexArray segment_ids;
  IndexArray rows = {};  // Absent when entry i reads row i.
  Weights weights = {};
  // Sorted ids must not decrease or be negative. Otherwise a negative id drops its entry.
  bool sorted = false;
  const PreparedPlan* prepared = nullptr;  // A job may use it, and need not.
};

// The coordinates of a sparse tensor's entries: a matrix with one column per axis.
struct SparseIndices {
  IndexArray indices;
  Shape dense_shape;

  int64_t rank() const { return dense_shape.size(); }
  int64_t size() const { return indices.shape[0]; }
};

// Which entries of a bag count. The default keeps them all.
struct EntryFilter {
  int64_t min_id = std::numeric_limits<int64_t>::min();
  int64_t max_id = std::numeric_limits<int64_t>::max();
  std::optional<int64_t> padding_id = {};
  bool positive_weights_only = false;

  bool keeps_all() const {
    return min_id == EntryFilter().min_id && max_id == EntryFilter().max_id && !padding_id &&
           !positive_weights_only;
  }

  // Free of branches, since padding is unpredictable.
  template <class Weight>
  constexpr bool Keeps(int64_t id, const Weight* weights, int64_t entry) const {
    const bool is_padding = padding_id.has_value() & (id == padding_id.value_or(0));
    const bool weight_counts = !positive_weights_only || weights[entry] > 0;
    return (id >= min_id) & (id <= max_id) & !is_padding & weight_counts;
  }

  bool Keeps(int64_t id, Weights weights, int64_t entry) const {
    return weights.Visit([&](auto* values) { return Keeps(id, values, entry); });
  }
};

// Bags of ids to look up in a table.
struct Bags {
  enum class Layout {
    kPadded,  // The ids, in order, are cut into bags of one length.
    kRagged,  // `partition` holds row splits.
    kSparse,  // `partition` holds sparse indices, whose first `shape.size()` axes name the bag.
  };

  Layout layout = Layout::kPadded;
  IndexArray ids;
  IndexArray partition;
  Shape dense_shape;  // Of sparse ids.
  Shape shape;        // Of the array of bags.
  int64_t num_bags = 0;
  Weights weights;
  EntryFilter filter;
  std::optional<int64_t> default_id;  // Stands in, with weight 1, for a bag with no entry kept.

  int64_t padded_length() const { return num_bags == 0 ? 0 : ids.size / num_bags; }
  bool has_one_id_each() const { return layout == Layout::kPadded && ids.size == num_bags; }
};

}  // namespace segops
