#pragma once

// A compiled function: kernel calls in order, over memory that is laid out before the first run.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "devices/cpu/plan/view.h"
#include "runtime/device.h"

namespace milane::devices::cpu {

/// What a step is given on each run.
struct Frame {
  /// The first element of each of its views; null for an absent one.
  std::span<void* const> data;
  ThreadPool& pool;

  float* floats(std::size_t index) const { return static_cast<float*>(data[index]); }
};

class Schedule {
 public:
  using Kernel = std::function<void(const Frame&)>;

  // Each adds a storage and returns its index.
  int add_temporary(std::size_t bytes);
  int add_constant(Tensor tensor);
  /// Ports are numbered as `run` takes them.
  int add_port(std::size_t port);

  bool is_temporary(int storage) const { return storages_[storage].kind == Kind::temporary; }
  /// Has the steps use a port in place of `view`'s storage, if the view is all of a temporary.
  bool move_to_port(const View& view, std::size_t port);

  void add_step(std::string name, std::string kind, std::span<const View> views, Kernel kernel);

  /// After the last step: lays out the temporaries, sharing memory where their lives do not meet.
  void allocate();

  /// `ports` is packed memory for the inputs, the outputs and the states, in that order.
  void run(std::span<std::byte* const> ports, ThreadPool& pool, runtime::Trace* trace);

 private:
  enum class Kind : std::uint8_t { temporary, constant, port };

  struct Storage {
    Kind kind;
    std::size_t bytes = 0;
    std::size_t port = 0;
    std::size_t last_step = 0;
    std::byte* base = nullptr;
  };

  struct Place {
    int storage;
    std::int64_t byte;
  };

  struct Step {
    std::string name;
    std::string kind;
    std::vector<Place> places;
    Kernel kernel;
  };

  int add(const Storage& storage);

  std::vector<Storage> storages_;
  std::vector<int> ports_;
  std::vector<Tensor> constants_;
  std::vector<Step> steps_;
  std::vector<void*> pointers_;
  std::shared_ptr<std::byte> arena_;
};

}  // namespace milane::devices::cpu
