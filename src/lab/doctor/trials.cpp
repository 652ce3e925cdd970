#include "lab/doctor/trials.h"

#include <algorithm>
#include <future>
#include <numeric>
#include <vector>

#include "apple/metal.h"
#include "apple/surface.h"
#include "base/fail.h"
#include "base/stopwatch.h"
#include "milane/apple.h"
#include "milane/model.h"

namespace milane::lab {
namespace {

// An odd width, so that rows are padded.
Shape trial_shape() { return {1, 4, 2, 19}; }

// Whole numbers that fp16 holds exactly.
Tensor ramp(double scale = 1, double shift = 0) {
  std::vector<double> values(element_count(trial_shape()));
  std::iota(values.begin(), values.end(), 0);
  for (double& value : values) value = value * scale + shift;
  return Tensor::from(trial_shape(), values).to(DType::fp16);
}

// y = 2x + 1.
Model load_doubler(const std::string& device) {
  Builder b;
  return Model(b.build({{"y", b.input("x", DType::fp16, trial_shape()) * 2 + 1}}),
               {.device = device, .cache = false});
}

void require_equal(const Tensor& actual, const Tensor& expected) {
  for (std::int64_t i = 0; i < expected.size(); ++i) {
    if (actual.at(i) != expected.at(i))
      fail_device("element {} is {}, not {}", i, actual.at(i), expected.at(i));
  }
}

std::string require_no_copies(const Model& model) {
  if (model.counters().copies > 0)
    fail_device("right, but with {} copies", model.counters().copies);
  return "no copies";
}

}  // namespace

std::string try_arithmetic(const std::string& device) {
  require_equal(load_doubler(device).predict({{"x", ramp()}}).at("y"), ramp(2, 1));
  return {};
}

std::string try_chaining(const std::string& device) {
  const Model model = load_doubler(device);
  const Binding first = model.bind();
  const Binding second = model.bind({{"x", first.buffer("y")}});
  first.buffer("x").write(ramp());
  first.run();
  second.run();
  require_equal(second.buffer("y").read(), ramp(4, 3));
  return require_no_copies(model);
}

std::string try_state(const std::string& device) {
  Builder b;
  const Var state = b.state("total", DType::fp16, trial_shape());
  const Var total = b.read_state(state) + b.input("x", DType::fp16, trial_shape());
  b.write_state(state, total);
  const Model model(b.build({{"y", total * 2}}), {.device = device, .cache = false});
  const Binding binding = model.bind();
  binding.buffer("x").write(ramp());
  for (int step = 0; step < 3; ++step) binding.run();
  require_equal(binding.buffer("y").read(), ramp(6));
  return require_no_copies(model);
}

std::string try_own_surface(const std::string& device) {
  const Model model = load_doubler(device);
  const Layout layout = model.make_buffer("x").layout();
  const Buffer wrapped = wrap_io_surface(apple::Surface(layout.bytes).reference(), layout);
  wrapped.write(ramp());
  const Binding binding = model.bind({{"x", wrapped}});
  binding.run();
  require_equal(binding.buffer("y").read(), ramp(2, 1));
  return require_no_copies(model);
}

std::string try_metal(const std::string& device) {
  const Model model = load_doubler(device);
  const Binding binding = model.bind();
  const MetalBuffer input(binding.buffer("x"));
  const MetalBuffer output(binding.buffer("y"));
  Buffer::wrap(apple::contents_of(input), binding.buffer("x").layout()).write(ramp());
  binding.run();
  require_equal(Buffer::wrap(apple::contents_of(output), binding.buffer("y").layout()).read(),
                ramp(2, 1));
  return require_no_copies(model);
}

std::string try_queue(const std::string& device) {
  constexpr int kRequests = 300;  // More than the queue holds.
  const Model model = load_doubler(device);
  std::vector<std::future<NamedTensors>> results;
  const Stopwatch clock;
  for (int i = 0; i < kRequests; ++i) results.push_back(model.submit({{"x", ramp(1, i)}}));
  results.back().wait();
  const double each = clock.microseconds() / kRequests;
  for (int i = 0; i < kRequests; ++i) require_equal(results[i].get().at("y"), ramp(2, 2 * i + 1));
  return fmt::format("{} requests, {:.0f} us each (measured)", kRequests, each);
}

}  // namespace milane::lab
