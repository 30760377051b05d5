// Some ops beside a plain copy, on tensors far larger than any cache, and the cost of a
// tiny call. It ends by listing the cases that miss their targets.
#include <benchmark/benchmark.h>

#include <iostream>

#include "workloads.h"

namespace opforge::bench {
namespace {

constexpr int kLaps = 15;
constexpr double kCpuTarget = 0.8;  // Of a copy's bytes per second.
constexpr double kGpuTarget = 0.9;
constexpr double kTinyCallTarget = 200;  // Nanoseconds.

struct Verdicts {
  int met = 0;
  std::vector<std::string> missed;

  void add(bool ok, const std::string& what) {
    if (ok) {
      ++met;
    } else {
      missed.push_back(what);
    }
  }
};

void race(benchmark::State& state, const std::string& name, const Workload& workload, DType dtype,
          Device device, Verdicts& verdicts) {
  const Shape shape = {512 / dtype.bytes(), 64, 112, 112};  // 392 MiB.
  Race race(workload, shape, dtype, device);
  while (state.KeepRunning()) state.SetIterationTime(race.lap());
  const double ratio = race.op_speed() / race.copy_speed();
  state.counters["GB/s"] = race.op_speed();
  state.counters["copy_GB/s"] = race.copy_speed();
  state.counters["of_copy"] = ratio;
  if (workload.has_target) {
    verdicts.add(ratio >= (device.is_cuda() ? kGpuTarget : kCpuTarget), name);
  }
}

void tiny_add(benchmark::State& state, Verdicts& verdicts) {
  constexpr int kCallsPerLap = 100000;
  const Tensor a = from_values(std::vector<float>(16, 1), {16});
  const Tensor b = from_values(std::vector<float>(16, 2), {16});
  const Tensor out = allocate({16}, float32);
  std::vector<double> laps;
  while (state.KeepRunning()) {
    const Event start(Stream::current(Device::cpu()));
    for (int i = 0; i < kCallsPerLap; ++i) add_into(out, a, b);
    laps.push_back(Event(Stream::current(Device::cpu())).seconds_since(start) / kCallsPerLap);
    state.SetIterationTime(laps.back());
  }
  std::sort(laps.begin(), laps.end());
  const double nanoseconds = laps[laps.size() / 2] * 1e9;
  state.counters["ns_per_call"] = nanoseconds;
  verdicts.add(nanoseconds < kTinyCallTarget, "the tiny add");
}

template <class Function>
void add_benchmark(const std::string& name, benchmark::TimeUnit unit, Function function) {
  benchmark::RegisterBenchmark(name.c_str(), function)
      ->Iterations(kLaps)
      ->UseManualTime()
      ->Unit(unit);
}

void register_all(Verdicts& verdicts) {
  add_benchmark("cpu/add of 16/float32", benchmark::kNanosecond,
                [&](benchmark::State& state) { tiny_add(state, verdicts); });
  std::vector<Device> devices = {Device::cpu()};
  if (!OPFORGE_EMULATED && cuda_device_count() > 0) devices.push_back(Device::cuda());
  for (const Device device : devices) {
    for (const Workload& workload : workloads()) {
      for (const DType dtype : {float32, float16}) {
        const std::string name = text(device, "/", workload.label, "/", dtype);
        add_benchmark(name, benchmark::kMillisecond, [=, &verdicts](benchmark::State& state) {
          race(state, name, workload, dtype, device, verdicts);
        });
      }
    }
  }
}

}  // namespace
}  // namespace opforge::bench

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  opforge::set_num_threads(1);
  benchmark::AddCustomContext("opforge", opforge::text(opforge::current_isa(), ", one thread"));
  opforge::bench::Verdicts verdicts;
  opforge::bench::register_all(verdicts);
  benchmark::RunSpecifiedBenchmarks();
  std::cerr << "Targets: " << verdicts.met << " met, " << verdicts.missed.size() << " missed\n";
  for (const std::string& name : verdicts.missed) std::cerr << "  missed: " << name << '\n';
  if (opforge::cuda_device_count() == 0) {
    std::cerr << "There is no GPU, so CUDA was not measured.\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
