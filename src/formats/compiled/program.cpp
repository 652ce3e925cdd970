#include "formats/compiled/program.h"

#include <algorithm>
#include <set>

#include "base/hash.h"
#include "base/numbers.h"

namespace milane::formats {
namespace {

using TableWords = decltype(ActivationTable::words);

/// A table may lie inside a tile with no symbol of its own, so it is told by its form: ordered
/// bounds, knots, two small mode fields, then zeros.
bool has_table_form(const TableWords& words) {
  constexpr int kFirstKnot = 4;
  constexpr int kKnots = 33;
  constexpr int kModes = 41;
  const auto is_zero = [](std::uint16_t word) { return word == 0; };
  const unsigned modes = words[kModes] | words[kModes + 1];
  return modes != 0 && modes < 0x100 && to_float({words[0]}) < to_float({words[1]}) &&
         std::all_of(words.begin() + kModes + 2, words.end(), is_zero) &&
         !std::all_of(words.begin() + kFirstKnot, words.begin() + kFirstKnot + kKnots, is_zero);
}

}  // namespace

void CompiledProgram::scan_constants(const std::vector<ByteView>& constants) {
  constexpr std::uint64_t kAlignment = 64;
  Hasher digest;
  std::set<TableWords> seen;
  for (const ByteView& part : constants) {
    digest.add(part.bytes());
    for (std::uint64_t at = 0; part.holds(at, sizeof(TableWords)); at += kAlignment) {
      const auto words = part.get<TableWords>(at);
      if (has_table_form(words) && seen.insert(words).second)
        tables.push_back({part.origin() + at, words});
    }
  }
  if (!constants.empty()) weights_digest = digest.hex();
}

}  // namespace milane::formats
