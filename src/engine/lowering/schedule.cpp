#include "engine/lowering/schedule.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "engine/lowering/homes.h"
#include "engine/rules/match.h"
#include "engine/rules/rules.h"
#include "mil/flops.h"

namespace milane::engine {
namespace {

using mil::Value;
using Entry = Schedule::Entry;

bool runs(const Entry& entry) { return entry.home == Home::engine || entry.home == Home::cpu; }

// The entry whose segment makes `value`, or the tensor behind it; null for an input or a weight.
const Entry* maker_of(const Schedule& schedule, const Value& value) {
  const std::size_t index = schedule.makers[schedule.roots[value.id]->id];
  return index != Schedule::kNoEntry && runs(schedule.entries[index]) ? &schedule.entries[index]
                                                                      : nullptr;
}

bool can_be_port(const Value& value) {
  return value.type.is_tensor() && value.type.is_static() && value.dtype() != DType::string;
}

class Stager {
 public:
  explicit Stager(Schedule& schedule) : schedule_(schedule), held_(schedule.entries.size()) {}

  // Each op goes to the first stage that has its operands, which gives the fewest stages that can
  // follow a given first one.
  void assign() {
    const std::size_t from_engine = assign_from(1);
    if (assign_from(0) > from_engine) assign_from(1);
  }

  // No port can carry a list, or a tensor of unknown shape. If one would cross between stages,
  // all ops from the making of each to its last use are held in one stage.
  bool hold_unportable_values() {
    std::vector<Entry>& entries = schedule_.entries;
    std::vector<std::size_t> last_use(entries.size());
    bool crosses = false;
    for (std::size_t i = 0; i < entries.size(); ++i) {
      mil::for_each_operand(*entries[i].op, [&](const Value& value) {
        const Entry* maker = maker_of(schedule_, value);
        if (maker == nullptr || can_be_port(value)) return;
        last_use[maker - entries.data()] = i;
        crosses = crosses || maker->stage != entries[i].stage;
      });
    }
    if (!crosses) return false;
    for (std::size_t i = 0, end = 0; i < entries.size(); ++i) {
      if (last_use[i] > 0) end = std::max(end, last_use[i] + 1);
      held_[i] = i < end;
      if (held_[i] && entries[i].home == Home::engine) {
        to_cpu(entries[i], "it lies between ops that share a list or a tensor of unknown shape");
      }
    }
    return true;
  }

  // A dispatch takes 0.1 ms or more, in which the CPU does millions of operations. Stages that
  // small move there, for as long as they add up to a hundredth of the work.
  bool dissolve_small_stages() {
    constexpr double kDispatchFlops = 2e6;
    std::map<int, double> work;
    double total = 0;
    for (const Entry& entry : schedule_.entries) {
      const double flops = mil::flops(*entry.op);
      total += flops;
      if (entry.home == Home::engine) work[entry.stage] += flops;
    }
    std::vector<std::pair<double, int>> smallest;
    for (const auto& [stage, flops] : work) smallest.emplace_back(flops, stage);
    std::ranges::sort(smallest);
    std::set<int> dissolved;
    double budget = total / 100;
    for (std::size_t i = 0; i + 1 < smallest.size(); ++i) {
      budget -= smallest[i].first;
      if (smallest[i].first < kDispatchFlops && budget > 0) dissolved.insert(smallest[i].second);
    }
    for (Entry& entry : schedule_.entries) {
      if (entry.home == Home::engine && dissolved.contains(entry.stage)) {
        to_cpu(entry, "its segment would have too little work to pay for a dispatch");
      }
    }
    return !dissolved.empty();
  }

 private:
  static void to_cpu(Entry& entry, const char* reason) {
    entry.home = Home::cpu;
    entry.reason = reason;
  }

  // Returns the number of stages in use.
  std::size_t assign_from(int first) {
    std::set<int> used;
    for (std::size_t i = 0; i < schedule_.entries.size(); ++i) {
      Entry& entry = schedule_.entries[i];
      if (!runs(entry)) continue;
      const bool on_engine = entry.home == Home::engine;
      int stage = held_[i] && !used.empty() ? *used.rbegin() : first;
      mil::for_each_operand(*entry.op, [&](const Value& value) {
        const Entry* maker = maker_of(schedule_, value);
        if (maker == nullptr) return;
        // The host copies between segments, never inside one.
        const bool waits = on_engine && schedule_.is_from(value, Home::host);
        stage = std::max(stage, maker->stage + (waits ? 1 : 0));
      });
      entry.stage = stage + ((stage % 2 == 1) == on_engine ? 0 : 1);
      used.insert(entry.stage);
    }
    return used.size();
  }

  Schedule& schedule_;
  std::vector<bool> held_;  // By entry.
};

// What one program for the engine has taken on so far.
class Load {
 public:
  explicit Load(const Schedule& schedule) : schedule_(&schedule) {}

  void add(const mil::Op& op, std::int64_t outputs) {
    outputs_ += outputs;
    std::vector<const mil::Op*> pending = {&op};
    while (!pending.empty()) {
      const mil::Op* next = pending.back();
      pending.pop_back();
      mil::for_each_operand(*next, [&](const Value& value) {
        if (!seen_.insert(&value).second) return;
        if (value.constant) {
          bytes_ += elements_in(value.shape()) * bits_of(value.dtype()) / 8;
        } else if (schedule_->is_fixed(value)) {
          pending.push_back(value.producer);
        } else {
          ++inputs_;
        }
      });
    }
    seen_.insert(op.results.begin(), op.results.end());
  }

  bool is_too_much() const {
    // A request has at most 255 inputs and 255 outputs, and a cut adds some of each.
    constexpr std::int64_t kMostPorts = 224;
    return bytes_ > kMaxWeightBytes || inputs_ > kMostPorts || outputs_ > kMostPorts;
  }

 private:
  const Schedule* schedule_;
  std::unordered_set<const Value*> seen_;
  double bytes_ = 0;
  std::int64_t inputs_ = 0;
  std::int64_t outputs_ = 0;
};

// By entry: how many of its results leave its stage.
std::vector<std::int64_t> count_leaving(const mil::Function& function, const Schedule& schedule) {
  std::vector<std::int64_t> counts(schedule.entries.size());
  std::vector<bool> counted(function.values.size());
  const auto read = [&](const Value& value, int stage) {
    const Entry* maker = maker_of(schedule, value);
    const std::size_t root = schedule.roots[value.id]->id;
    if (maker == nullptr || maker->stage == stage || counted[root]) return;
    counted[root] = true;
    ++counts[maker - schedule.entries.data()];
  };
  for (const Entry& entry : schedule.entries) {
    if (runs(entry))
      mil::for_each_operand(*entry.op, [&](const Value& v) { read(v, entry.stage); });
  }
  for (const Value* output : function.body.outputs) read(*output, -1);
  return counts;
}

void form_groups(const mil::Function& function, Schedule& schedule) {
  std::map<int, std::vector<std::size_t>> stages;
  for (std::size_t i = 0; i < schedule.entries.size(); ++i) {
    if (runs(schedule.entries[i])) stages[schedule.entries[i].stage].push_back(i);
  }
  const std::vector<std::int64_t> leaving = count_leaving(function, schedule);
  for (const auto& [stage, entries] : stages) {
    if (stage % 2 == 0) {
      schedule.groups.push_back({false, entries});
      continue;
    }
    schedule.groups.push_back({true, {}});
    Load load(schedule);
    for (const std::size_t i : entries) {
      load.add(*schedule.entries[i].op, leaving[i]);
      if (load.is_too_much() && !schedule.groups.back().entries.empty()) {
        schedule.groups.push_back({true, {}});
        load = Load(schedule);
        load.add(*schedule.entries[i].op, leaving[i]);
      }
      schedule.groups.back().entries.push_back(i);
    }
  }
}

}  // namespace

Schedule make_schedule(const mil::Function& function, const Chip& chip) {
  Schedule schedule = choose_homes(function, chip);
  Stager stager(schedule);
  stager.assign();
  if (stager.dissolve_small_stages()) stager.assign();
  if (stager.hold_unportable_values()) stager.assign();
  form_groups(function, schedule);
  return schedule;
}

}  // namespace milane::engine
