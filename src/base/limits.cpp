#include "milane/limits.h"

#include <array>
#include <atomic>

#include "base/fail.h"

namespace milane {
namespace {

struct LimitRow {
  std::string_view name;
  std::atomic<std::uint64_t> value;
};

// In the order of `Limit`.
constinit std::array<LimitRow, 4> limit_rows{{{"ops", 2'000'000},
                                              {"tensor-bytes", std::uint64_t{16} << 30},
                                              {"archive-bytes", std::uint64_t{8} << 30},
                                              {"loop-iterations", 1'000'000}}};

LimitRow& row_of(Limit which) { return limit_rows.at(static_cast<std::size_t>(which)); }

}  // namespace

std::uint64_t limit(Limit which) { return row_of(which).value.load(std::memory_order_relaxed); }

void set_limit(Limit which, std::uint64_t value) { row_of(which).value = value; }

Limit parse_limit(std::string_view name) {
  for (std::size_t i = 0; i < limit_rows.size(); ++i) {
    if (limit_rows[i].name == name) return static_cast<Limit>(i);
  }
  fail("there is no limit '{}'; there are ops, tensor-bytes, archive-bytes and loop-iterations",
       name);
}

void check_limit(Limit which, std::uint64_t amount, std::string_view what) {
  if (amount <= limit(which)) return;
  fail("{0} ({1}) is past the limit {2} ({3}); raise it with --limit {2}=N", what, amount,
       row_of(which).name, limit(which));
}

}  // namespace milane
