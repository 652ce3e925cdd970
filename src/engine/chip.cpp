#include "engine/chip.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/fail.h"
#include "base/text.h"

namespace milane::engine {
namespace {

constexpr std::int64_t kTwoMebibytes = 2 << 20;

// From chapters 3, 12, 17, 21 and 34 of github.com/sbryngelson/ane-guide. Each generation keeps
// what the one before it had.
std::array<Chip, 6> generations() {
  Chip m1{.generation = 1,
          .rated_tops = 11,
          .max_width = 16384,
          .max_kernel_width = 13,
          .on_chip_bytes = kTwoMebibytes,
          .slices_saturate = true};
  Chip m2 = m1;
  m2.rated_tops = 15.8;
  m2.has_samplers = m2.streams_int8 = true;
  Chip m3 = m2;
  m3.has_trigonometry = m3.streams_blockwise = true;
  m3.slices_saturate = false;
  Chip m4 = m3;
  m4.rated_tops = 38;
  m4.max_width = 65536;
  m4.max_kernel_width = 15;
  Chip m5 = m4;
  m5.rated_tops = 0;
  m5.on_chip_bytes = 4'718'592;
  Chip m6 = m5;
  m6.inferred = true;
  return {m1, m2, m3, m4, m5, m6};
}

std::vector<Chip> make_chips() {
  std::vector<Chip> macs;
  std::vector<Chip> phones;
  int generation = 0;
  for (Chip chip : generations()) {
    chip.generation = ++generation;
    for (const std::string_view variant : {"", "-pro", "-max", "-ultra"}) {
      chip.name = fmt::format("m{}{}", generation, variant);
      chip.wide_memory = !variant.empty();
      macs.push_back(chip);
    }
    // A14 shares h13 with M1, and so on to A18: github.com/freedomtan/coreml_to_ane_hwx.
    chip.name = fmt::format("a{}", generation + 13);
    chip.wide_memory = false;
    chip.inferred = true;
    chip.rated_tops = 0;
    if (generation <= 5) phones.push_back(chip);
  }
  macs.insert(macs.end(), phones.begin(), phones.end());
  return macs;
}

}  // namespace

std::string Chip::architecture() const { return fmt::format("h{}", generation + 12); }

std::string Chip::title() const {
  std::vector<std::string> words = split(name, '-');
  for (std::string& word : words) word[0] = static_cast<char>(word[0] - 'a' + 'A');
  return join(words, " ");
}

std::span<const Chip> all_chips() {
  static const std::vector<Chip> chips = make_chips();
  return chips;
}

const Chip* chip_named(std::string_view name) {
  std::string key = lowercase(trim(name));
  if (key.starts_with("apple ")) key.erase(0, 6);
  std::ranges::replace_if(key, [](char c) { return c == ' ' || c == '_'; }, '-');
  const auto found = std::ranges::find(all_chips(), key, &Chip::name);
  return found == all_chips().end() ? nullptr : &*found;
}

const Chip& find_chip(std::string_view name) {
  if (const Chip* chip = chip_named(name)) return *chip;
  fail(
      "unknown target '{}': the targets are m1 to m6, each also with -pro, -max or -ultra, and "
      "a14 to a18",
      name);
}

}  // namespace milane::engine
