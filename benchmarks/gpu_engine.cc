// Times the GPU engine without TensorFlow, and prints a Markdown table. Usage: PROGRAM [tiny]
//
// A time is the median between two events around a whole job, so it has the gaps between launches,
// the copies and the waits in it. tests/gpu/engine checks the same jobs' values.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <random>

#include "cuda/engine.h"

namespace segops {
namespace {

using List = std::vector<int64_t>;

// Targets are for a card that copies at this rate, as an H200 does.
constexpr double kTargetRate = 4.2e12;

void Require(bool holds, const std::string& problem) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", problem.c_str());
  std::exit(1);
}
void Require(cudaError_t error) { Require(error == cudaSuccess, cudaGetErrorString(error)); }
void Require(const Status& status) { Require(status.ok(), status.ok() ? "" : status.message()); }

// One block, handed out in order, so that no job pays for an allocation.
struct Pool {
  char* Take(int64_t bytes) {
    used += CeilDiv(bytes, 256) * 256;
    Require(used <= size, "a pool is too small");
    return start + used - CeilDiv(bytes, 256) * 256;
  }

  char* start;
  int64_t size, used = 0;
};

class Bench final : gpu::Memory {
 public:
  explicit Bench(bool tiny) : tiny_(tiny), device_{nullptr, tiny ? 64 << 20 : 8LL << 30} {
    Require(gpu::CheckCards());
    Require(cudaStreamCreate(&stream_));
    Require(cudaMalloc(reinterpret_cast<void**>(&device_.start), device_.size));
    Require(cudaMallocHost(reinterpret_cast<void**>(&pinned_.start), pinned_.size));
    for (cudaEvent_t& event : events_) Require(cudaEventCreate(&event));
    const int64_t bytes = device_.size / 8;
    rate_ = 2e3 * bytes / Milliseconds([&](Engine& engine) {
              return engine.Copy(device_.start, bytes, device_.start + bytes);
            });
    cudaDeviceProp card;
    Require(cudaGetDeviceProperties(&card, 0));
    std::printf("%s, copying at %.2f TB/s.\n\n| Job | ms | Target |\n|---|---|---|\n", card.name,
                rate_ / 1e12);
  }

  int64_t Size(int64_t full) const { return tiny_ ? full / 2000 + 1 : full; }
  void FreeAll() { device_.used = 0; }

  Matrix Floats(int64_t rows, int64_t cols) {
    const Matrix matrix{DType::kFloat32, device_.Take(4 * rows * cols), rows, cols};
    Require(gpu::SetBytes(stream_, matrix.data, 0x3C, 4 * rows * cols));  // 0.011 each.
    return matrix;
  }

  IndexArray Upload(const List& values, Shape shape = {}) {
    char* data = device_.Take(8 * values.size());
    Require(gpu::CopyBytes(stream_, values.data(), 8 * values.size(), data));
    Require(gpu::Synchronize(stream_));
    return {data, static_cast<int64_t>(values.size()), 8, "ids", shape};
  }

  // Skewed ids have ranks by Zipf's law with exponent 1.05, and lie all over the table.
  List Ids(int64_t count, int64_t limit, bool skewed = false) {
    List ids(count);
    for (int64_t& id : ids) {
      double rank = skewed ? Pareto(0.05) : 0;
      while (rank >= limit + 1) rank = Pareto(0.05);
      id = (skewed ? static_cast<uint64_t>(rank) * 2654435761 : random_()) % limit;
    }
    return ids;
  }

  Bags Ragged(int64_t num_bags, int64_t length, int64_t rows, bool skewed, bool heavy_tailed) {
    List splits = {0};
    for (int64_t bag = 0; bag < num_bags; ++bag) {
      const double own = heavy_tailed ? length * Pareto(1.2) / 6 : 1 + random_() % (2 * length - 1);
      splits.push_back(splits.back() + std::min<int64_t>(own, Size(80'000) + length));
    }
    Bags bags;
    bags.layout = Bags::Layout::kRagged;
    bags.num_bags = num_bags;
    bags.partition = Upload(splits);
    bags.ids = Upload(Ids(splits.back(), rows, skewed));
    return bags;
  }

  UpdateTarget RowWise(const Matrix& table) {
    UpdateTarget target{{}, Floats(1, 1).data, {1e-7}, table, {}, Floats(table.rows, 1).data};
    Require(UpdateRules::Find(RowWiseAdagrad::kName, &target.rule));
    return target;
  }

  // A target of 0 is none.
  void Time(const std::string& name, double target, FunctionRef<Status(Engine&)> job) {
    const double time = Milliseconds(job);
    target *= kTargetRate / rate_;
    std::printf("| %s | %.3f | ", name.c_str(), time);
    if (target > 0) std::printf("%.2f%s", target, time > target ? " missed" : "");
    std::printf(" |\n");
    std::fflush(stdout);
  }

 private:
  double Pareto(double shape) {
    return std::pow(1 - std::uniform_real_distribution<double>()(random_), -1 / shape);
  }

  double Milliseconds(FunctionRef<Status(Engine&)> job) {
    std::vector<float> times(tiny_ ? 1 : 21);
    const int64_t used = device_.used;
    for (float& time : times) {
      gpu::Execution execution(stream_, *this, true);
      const auto run = [&] {
        gpu::GpuEngine engine(execution);
        return job(engine);
      };
      Require(cudaEventRecord(events_[0], stream_));
      std::optional<Status> outcome;
      while (!(outcome = execution.Advance(run))) Require(gpu::Synchronize(stream_));
      Require(*outcome);
      Require(cudaEventRecord(events_[1], stream_));
      Require(gpu::Synchronize(stream_));
      Require(cudaEventElapsedTime(&time, events_[0], events_[1]));
      device_.used = used, pinned_.used = 0;
    }
    std::sort(times.begin(), times.end());
    return times[times.size() / 2];
  }

  void* OnDevice(int64_t bytes) override { return device_.Take(bytes); }
  void* OnHost(int64_t bytes) override { return pinned_.Take(bytes); }

  const bool tiny_;
  Pool device_, pinned_{nullptr, 16 << 20};
  cudaStream_t stream_;
  cudaEvent_t events_[2];
  double rate_;
  std::mt19937_64 random_;
};

void TimeBags(Bench& bench) {
  struct Case {
    const char* name;
    int64_t width, bags, length;
    bool skewed, heavy_tailed;
    double plain, weighted;
  };
  for (const Case& shape : {Case{"U", 128, 65'536, 40, false, false, 0.38, 0.39},
                            Case{"Z", 128, 65'536, 40, true, false, 0.18, 0.20},
                            Case{"S", 128, 65'536, 40, true, true, 0.30, 0.30},
                            Case{"N", 16, 262'144, 20, true, false, 0.11, 0.12}}) {
    bench.FreeAll();
    const Matrix table = bench.Floats(bench.Size(4'000'000), shape.width);
    Bags bags = bench.Ragged(bench.Size(shape.bags), shape.length, table.rows, shape.skewed,
                             shape.heavy_tailed);
    const int64_t count = bags.ids.size;
    const Matrix out = bench.Floats(bags.num_bags, table.cols);
    const auto forward = [&](Engine& engine) {
      return engine.EmbeddingBag(bags, {}, {table.view()}, out);
    };
    bench.Time(Concat("forward ", shape.name), shape.plain, forward);

    const IndexArray bag_numbers = bench.Upload(List(count)), rows = bench.Upload(List(count));
    const Matrix sums = bench.Floats(std::min(count, table.rows), table.cols);
    bench.Time(Concat("table gradient ", shape.name), 0.7, [&](Engine& engine) {
      SEGOPS_TRY(
          engine.BagOfEachId(bags, static_cast<int64_t*>(const_cast<void*>(bag_numbers.data))));
      return engine.SparseTransposedSum({bag_numbers, bags.ids}, out.view(), table.rows,
                                        [&](int64_t size, void** distinct, Matrix* values) {
                                          *distinct = const_cast<void*>(rows.data);
                                          *values = sums.slice(0, size);
                                          return Status();
                                        });
    });

    const GradientTerm term{bags, Combiner::kSum, out.view()};
    const TableUpdate update{bench.RowWise(table), "", {&term, 1}};
    bench.Time(Concat("row-wise update ", shape.name), 0,
               [&](Engine& engine) { return engine.UpdateTables({&update, 1}); });

    bags.weights = {bench.Floats(count, 1).data, sizeof(float)};
    bench.Time(Concat("weighted ", shape.name), shape.weighted, forward);
  }
}

void TimeManyTables(Bench& bench) {
  constexpr int kTables = 26, kWidth = 64;
  bench.FreeAll();
  const Matrix out = bench.Floats(bench.Size(2048), kTables * kWidth);
  std::vector<FeatureLookup> features;
  std::vector<GradientTerm> terms(kTables);
  std::vector<TableUpdate> updates;
  for (int t = 0; t < kTables; ++t) {
    const Matrix table = bench.Floats(bench.Size(100'000), kWidth);
    const Matrix own = out.columns(t * kWidth, kWidth);
    terms[t] = {bench.Ragged(out.rows, 8, table.rows, true, false), Combiner::kSum, own.view()};
    features.push_back({"", terms[t].bags, Combiner::kSum, {table.view()}, own});
    updates.push_back({bench.RowWise(table), "", {&terms[t], 1}});
  }
  bench.Time("26 tables, forward", 0,
             [&](Engine& engine) { return engine.LookUpFeatures(features); });
  bench.Time("26 tables, update", 0, [&](Engine& engine) { return engine.UpdateTables(updates); });
}

void TimeSegments(Bench& bench) {
  bench.FreeAll();
  const Table data{bench.Floats(bench.Size(8'000'000), 64).view()};
  const Matrix out = bench.Floats(bench.Size(500'000), data.cols);
  List ids = bench.Ids(data.rows, out.rows);
  SegmentEntries entries{bench.Upload(ids)};
  Reduction reduction;
  const auto reduce = [&](Engine& engine) {
    return engine.SegmentReduce(entries, reduction, data, out);
  };
  bench.Time("unsorted sum, 8M x 64 into 500k", 0.85, reduce);
  reduction = {Combiner::kMax, EmptyValue::Neutral(Combiner::kMax, data.dtype)};
  bench.Time("unsorted max", 0.85, reduce);
  std::sort(ids.begin(), ids.end());
  entries = {bench.Upload(ids), {}, {}, true};
  reduction = {};
  bench.Time("sorted sum", 0.62, reduce);
}

void TimeSparse(Bench& bench) {
  bench.FreeAll();
  const List shape = {bench.Size(500'000), 500'000}, indices_shape = {bench.Size(10'000'000), 2};
  const int64_t count = indices_shape[0];
  List cells = bench.Ids(count, shape[0] * shape[1]), coordinates, bounds;
  std::sort(cells.begin(), cells.end());
  for (int64_t cell : cells)
    coordinates.insert(coordinates.end(), {cell / shape[1], cell % shape[1]});
  const SparseIndices input{bench.Upload(coordinates, indices_shape), shape};
  const Matrix values = bench.Floats(count, 1), out = bench.Floats(count, 5);
  bench.Time("sparse.reduce_sum, 10M entries", 0.30, [&](Engine& engine) {
    return engine.SparseReduceToDense(input, {{false, true}, false}, Combiner::kSum, values.view(),
                                      {out.dtype, out.data, shape[0], 1});
  });
  for (int part = 0; part <= 8; ++part) bounds.push_back(PartBegin(shape[1], 8, part));
  bench.Time("sparse.split, in 8", 0.60, [&](Engine& engine) {
    int64_t used = 0;
    return engine.SplitEntries(input, 1, bounds, {values.data, sizeof(float)},
                               [&](int64_t, int64_t size, int64_t** indices, char** moved) {
                                 *indices = out.row_as<int64_t>(0) + 2 * used;
                                 *moved = out.data + 16 * count + 4 * used;
                                 used += size;
                                 return Status();
                               });
  });
}

void TimeGather(Bench& bench, const char* name, double target, List shape, int64_t tuples,
                int64_t depth) {
  bench.FreeAll();
  const List indices_shape = {tuples, depth};
  const int64_t cols = depth == 2 ? 1 : shape[1];
  const Matrix params = bench.Floats(shape[0], shape[1]), out = bench.Floats(tuples, cols);
  const GatherSpec spec{shape, bench.Upload(bench.Ids(tuples * depth, shape[0]), indices_shape), 0,
                        false};
  bench.Time(name, target, [&](Engine& engine) {
    return engine.GatherSlices(spec, params.data, out.row_bytes(), out.data);
  });
}

}  // namespace
}  // namespace segops

int main(int argc, char**) {
  using namespace segops;
  Bench bench(argc > 1);
  TimeBags(bench);
  TimeManyTables(bench);
  TimeSegments(bench);
  TimeSparse(bench);
  const int64_t side = bench.Size(8000);
  TimeGather(bench, "gather_nd, 16M scalars", 0.45, {side, side}, bench.Size(16'000'000), 2);
  TimeGather(bench, "gather_nd, 2M rows of 128", 0.65, {bench.Size(4'000'000), 128},
             bench.Size(2'000'000), 1);
}
