#include "cc/core/checks.h"

#include <cstring>
#include <string_view>
#include <vector>

namespace segops {
namespace {

std::string Describe(const IndexArray& array, int64_t position) {
  std::vector<int64_t> coordinates(array.shape.size());
  int64_t rest = position;
  for (int64_t axis = array.shape.size() - 1; axis >= 0; --axis) {
    coordinates[axis] = rest % array.shape[axis];
    rest /= array.shape[axis];
  }
  return Concat(array.name, coordinates.empty() ? "" : FormatList(coordinates), " = ",
                array[position]);
}

Status CheckSorted(const IndexArray& array) {
  for (int64_t i = 0; i < array.size; ++i) {
    if (array[i] < 0) return InvalidArgument(Describe(array, i), " is negative");
    if (i > 0 && array[i] < array[i - 1]) {
      return InvalidArgument(array.name, " must be sorted, but ", Describe(array, i), " follows ",
                             array[i - 1]);
    }
  }
  return {};
}

}  // namespace

Status BadValue() { return InvalidArgument("an index is out of range or out of order"); }

Status Naming(std::string_view name, Status status) {
  if (status.code() != Status::Code::kInvalidArgument) return status;
  return InvalidArgument(name, ": ", status.message());
}

std::string FormatList(Span<const int64_t> values) {
  std::string text = "[";
  for (int64_t i = 0; i < values.size(); ++i) text += Concat(i == 0 ? "" : ",", values[i]);
  return text + "]";
}

Status OutOfRange(const IndexArray& array, int64_t position, int64_t limit) {
  const bool has_no_segments = limit == 0 && std::string_view(array.name) == "segment_ids";
  return InvalidArgument(Describe(array, position), " is not in [0, ", limit, ")",
                         has_no_segments ? ", since num_segments = 0" : "");
}

Status CheckInRange(const IndexArray& array, int64_t limit) {
  for (int64_t i = 0; i < array.size; ++i) {
    if (!InRange(array[i], limit)) return OutOfRange(array, i, limit);
  }
  return {};
}

Status CheckEntries(const SegmentEntries& entries, int64_t num_segments, int64_t num_rows) {
  const IndexArray& ids = entries.segment_ids;
  if (entries.sorted) SEGOPS_TRY(CheckSorted(ids));
  for (int64_t i = 0; i < ids.size; ++i) {
    if (ids[i] >= num_segments) return OutOfRange(ids, i, num_segments);
    if (ids[i] >= 0 && entries.rows.present() && !InRange(entries.rows[i], num_rows)) {
      return OutOfRange(entries.rows, i, num_rows);
    }
  }
  return {};
}

Status CountSortedSegments(const IndexArray& segment_ids, int64_t* num_segments) {
  *num_segments = 0;
  if (segment_ids.size == 0) return {};
  constexpr int64_t kLimit = std::numeric_limits<int64_t>::max();
  const int64_t last = segment_ids[segment_ids.size - 1];
  if (!InRange(last, kLimit)) return CheckEntries({segment_ids, {}, {}, true}, kLimit, 0);
  *num_segments = last + 1;
  return {};
}

Status CheckRowSplits(const IndexArray& row_splits, int64_t num_entries) {
  if (row_splits[0] != 0) return InvalidArgument(Describe(row_splits, 0), " must be 0");
  const int64_t last = row_splits.size - 1;
  const bool sorted = row_splits.Visit([last](auto* splits) {
    int64_t signs = 0;  // Subtraction vectorises where 64-bit comparison does not.
    for (int64_t i = 0; i < last; ++i) {
      signs |= splits[i + 1] | (static_cast<uint64_t>(splits[i + 1]) - splits[i]);
    }
    return signs >= 0;
  });
  if (!sorted) return CheckSorted(row_splits);
  if (row_splits[last] != num_entries) {
    return InvalidArgument(Describe(row_splits, last), " must be the number of values, ",
                           num_entries);
  }
  return {};
}

Status CheckCoordinates(const IndexArray& indices, Shape limits) {
  const int64_t depth = indices.shape.back();
  for (int64_t start = 0; start < indices.size; start += depth) {
    for (int64_t axis = 0; axis < limits.size(); ++axis) {
      if (!InRange(indices[start + axis], limits[axis])) {
        return OutOfRange(indices, start + axis, limits[axis]);
      }
    }
  }
  return {};
}

Status CheckBags(const Bags& bags, int64_t num_rows) {
  if (bags.layout == Bags::Layout::kRagged) {
    SEGOPS_TRY(CheckRowSplits(bags.partition, bags.ids.size));
  } else if (bags.layout == Bags::Layout::kSparse) {
    // As in stock, a position within a bag need not fit the dense shape.
    std::vector<int64_t> limits(bags.shape.begin(), bags.shape.end());
    limits.resize(bags.dense_shape.size(), std::numeric_limits<int64_t>::max());
    SEGOPS_TRY(CheckCoordinates(bags.partition, limits));
  }
  for (int64_t i = 0; i < bags.ids.size; ++i) {
    if (bags.filter.Keeps(bags.ids[i], bags.weights, i) && !InRange(bags.ids[i], num_rows)) {
      return OutOfRange(bags.ids, i, num_rows);
    }
  }
  if (bags.default_id && !InRange(*bags.default_id, num_rows)) {
    return OutOfRange({&*bags.default_id, 1, 8, "default_id"}, 0, num_rows);
  }
  return {};
}

Status CheckEqual(const IndexArray& array, const IndexArray& expected) {
  if (array.size == 0 || array.data == expected.data) return {};
  if (array.element_size == expected.element_size &&
      std::memcmp(array.data, expected.data, array.size * array.element_size) == 0) {
    return {};
  }
  for (int64_t i = 0; i < array.size; ++i) {
    if (array[i] != expected[i]) {
      return InvalidArgument(Describe(array, i), " must equal ", Describe(expected, i));
    }
  }
  return {};
}

}  // namespace segops
