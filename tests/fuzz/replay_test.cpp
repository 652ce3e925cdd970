// A short, seeded run of each fuzz target, in every build.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "base/random.h"
#include "base/text.h"
#include "fuzz/targets.h"

namespace milane::testing {
namespace {

std::string mutated(std::string bytes, Random& random) {
  constexpr std::array kEdges{"0", "-1", "2", "7", "65536", "2147483647", "9223372036854775807"};
  const auto place = [&] { return random.integer(0, std::ssize(bytes) - 1); };
  const std::size_t at = place();
  const std::size_t length = random.integer(1, 8);
  switch (random.integer(0, 7)) {
    case 0:
      return bytes.substr(0, at);
    case 1:
      return bytes.erase(at, length);
    case 2:
      return bytes.insert(at, bytes.substr(place(), 4 * length));
    case 3:
      return bytes.replace(at, length, length, '\xFF');
    case 4:
      bytes[at] = static_cast<char>(bytes[at] ^ (1 << (length - 1)));
      return bytes;
    default: {
      const std::size_t digit = std::min(bytes.find_first_of("0123456789", at), bytes.size());
      return bytes.replace(digit, 1, kEdges[random.integer(0, kEdges.size() - 1)]);
    }
  }
}

class Replay : public ::testing::TestWithParam<std::size_t> {};

TEST_P(Replay, MutatedSeedsAreReadOrRefused) {
  constexpr int kMutations = 300;
  const FuzzTarget& target = fuzz_targets()[GetParam()];
  const std::vector<std::string> seeds = target.seeds();
  EXPECT_TRUE(target.accepts(seeds.front()));
  Random random(GetParam());
  int refused = 0;
  for (int i = 0; i < kMutations; ++i) {
    const std::string bytes = mutated(seeds[i % seeds.size()], random);
    EXPECT_NO_THROW(refused += target.accepts(bytes) ? 0 : 1) << printable(bytes);
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, kMutations);
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Replay, ::testing::Range<std::size_t>(0, fuzz_targets().size()),
                         [](const auto& each) {
                           return std::string(fuzz_targets()[each.param].name);
                         });

}  // namespace
}  // namespace milane::testing
