// Value checks and their messages. Kernels only notice that something is wrong, as cheaply as they
// can. These plain scans then name the first bad position, so the error never depends on timing.
#pragma once

#include <string>

#include "cc/core/plan.h"
#include "cc/core/status.h"

namespace segops {

// What a kernel returns on meeting a bad value. Its caller passes it to Explain.
Status BadValue();

// Replaces a kernel's BadValue() with the message of `check()`.
template <class Check>
Status Explain(Status status, Check&& check) {
  if (status.code() == Status::Code::kInvalidArgument) SEGOPS_TRY(check());
  return status;
}

// Puts `name` before the message of a bad argument.
Status Naming(std::string_view name, Status status);

std::string FormatList(Span<const int64_t> values);  // "[2,3]"

// "ids[1,2] = 7 is not in [0, limit)", for a position in the flattened array.
Status OutOfRange(const IndexArray& array, int64_t position, int64_t limit);

Status CheckInRange(const IndexArray& array, int64_t limit);

Status CheckEntries(const SegmentEntries& entries, int64_t num_segments, int64_t num_rows);

// The number of segments that sorted ids imply: the last one plus one.
Status CountSortedSegments(const IndexArray& segment_ids, int64_t* num_segments);

Status CheckRowSplits(const IndexArray& row_splits, int64_t num_entries);

// Checks each tuple along the last axis of `indices`.
Status CheckCoordinates(const IndexArray& indices, Shape limits);

Status CheckBags(const Bags& bags, int64_t num_rows);

// For arrays of one shape that must hold the same values.
Status CheckEqual(const IndexArray& array, const IndexArray& expected);

}  // namespace segops
