#include "devices/cpu/plan/schedule.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "base/fail.h"
#include "base/interrupt.h"
#include "base/numbers.h"
#include "base/stopwatch.h"
#include "kernels/simd/machine.h"
#include "kernels/simd/panel.h"

namespace milane::devices::cpu {
namespace {

/// Hands out ranges of an arena that has no memory yet: the smallest gap that fits, else the end.
class ArenaLayout {
 public:
  std::int64_t take(std::int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      remove_gap(gaps_.find(offset));
      if (size > bytes) add_gap(offset + bytes, size - bytes);
      return offset;
    }
    const std::int64_t offset = top_;
    top_ = checked_add(top_, bytes);
    size_ = std::max(size_, top_);
    return offset;
  }

  void give_back(std::int64_t offset, std::int64_t bytes) {
    if (const auto next = gaps_.find(offset + bytes); next != gaps_.end()) {
      bytes += next->second;
      remove_gap(next);
    }
    if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
      if (--before; before->first + before->second == offset) {
        offset = before->first;
        bytes += before->second;
        remove_gap(before);
      }
    }
    if (offset + bytes == top_) {
      top_ = offset;
    } else {
      add_gap(offset, bytes);
    }
  }

  std::int64_t size() const { return size_; }

 private:
  using Gaps = std::map<std::int64_t, std::int64_t>;

  void add_gap(std::int64_t offset, std::int64_t bytes) {
    gaps_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }
  void remove_gap(Gaps::iterator gap) {
    by_size_.erase({gap->second, gap->first});
    gaps_.erase(gap);
  }

  Gaps gaps_;
  std::set<std::pair<std::int64_t, std::int64_t>> by_size_;
  std::int64_t top_ = 0;
  std::int64_t size_ = 0;
};

std::int64_t whole_lines(std::size_t bytes) {
  return round_up(std::max<std::int64_t>(static_cast<std::int64_t>(bytes), 1), simd::kCacheLine);
}

}  // namespace

int Schedule::add(const Storage& storage) {
  storages_.push_back(storage);
  return static_cast<int>(storages_.size()) - 1;
}

int Schedule::add_temporary(std::size_t bytes) { return add({Kind::temporary, bytes}); }

int Schedule::add_constant(Tensor tensor) {
  constants_.push_back(std::move(tensor));
  return add({.kind = Kind::constant, .base = constants_.back().mutable_bytes().data()});
}

int Schedule::add_port(std::size_t port) {
  ports_.push_back(add({.kind = Kind::port, .port = port}));
  return ports_.back();
}

bool Schedule::move_to_port(const View& view, std::size_t port) {
  Storage& storage = storages_[view.storage];
  if (storage.kind != Kind::temporary || storage.bytes != byte_count(view.dtype, view.shape) ||
      !view.is_dense(row_major(view.rank()))) {
    return false;
  }
  storage.kind = Kind::port;
  storage.port = port;
  ports_.push_back(view.storage);
  return true;
}

void Schedule::add_step(std::string name, std::string kind, std::span<const View> views,
                        Kernel kernel) {
  Step step{std::move(name), std::move(kind), {}, std::move(kernel)};
  for (const View& view : views) {
    step.places.push_back({view.storage, view.offset * view.element_bytes()});
    if (view.storage != View::kAbsent) storages_[view.storage].last_step = steps_.size();
  }
  pointers_.resize(std::max(pointers_.size(), views.size()));
  steps_.push_back(std::move(step));
}

void Schedule::allocate() {
  ArenaLayout layout;
  std::vector<std::optional<std::int64_t>> offsets(storages_.size());
  for (std::size_t step = 0; step < steps_.size(); ++step) {
    std::set<int> ending;
    for (const auto [index, byte] : steps_[step].places) {
      if (index == View::kAbsent || !is_temporary(index)) continue;
      if (!offsets[index]) offsets[index] = layout.take(whole_lines(storages_[index].bytes));
      if (storages_[index].last_step == step) ending.insert(index);
    }
    for (const int index : ending) {
      layout.give_back(*offsets[index], whole_lines(storages_[index].bytes));
    }
  }
  arena_ = simd::allocate(layout.size());
  for (std::size_t i = 0; i < storages_.size(); ++i) {
    if (offsets[i]) storages_[i].base = arena_.get() + *offsets[i];
  }
}

void Schedule::run(std::span<std::byte* const> ports, ThreadPool& pool, runtime::Trace* trace) {
  for (const int index : ports_) storages_[index].base = ports[storages_[index].port];
  std::optional<Stopwatch> clock;
  if (trace != nullptr) clock.emplace();
  for (const Step& step : steps_) {
    poll_interrupt();
    void** pointer = pointers_.data();
    for (const auto [index, byte] : step.places) {
      *pointer++ = index == View::kAbsent ? nullptr : storages_[index].base + byte;
    }
    const double start = clock ? clock->microseconds() : 0;
    step.kernel({{pointers_.data(), pointer}, pool});
    if (clock) trace->push_back({step.name, step.kind, start, clock->microseconds() - start});
  }
}

}  // namespace milane::devices::cpu
