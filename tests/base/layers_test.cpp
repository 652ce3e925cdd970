#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "support/command.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

// The first folder of each quoted include under `folder`, with the file that has it.
std::vector<std::pair<std::string, fs::path>> included_folders(const fs::path& folder) {
  constexpr std::string_view kInclude = "#include \"";
  std::vector<std::pair<std::string, fs::path>> found;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (!entry.is_regular_file()) continue;
    const std::string text = read_text(entry.path());
    for (auto at = text.find(kInclude); at != std::string::npos; at = text.find(kInclude, at)) {
      at += kInclude.size();
      found.emplace_back(text.substr(at, text.find_first_of("/\"", at) - at), entry.path());
    }
  }
  return found;
}

TEST(Layers, EachIncludesOnlyThoseBeforeIt) {
  const std::vector<std::string> order = split(
      "milane base mil formats kernels interpreter transforms engine runtime apple devices nn "
      "train lab cli capi python",
      ' ');
  for (const auto& entry : fs::directory_iterator(source_folder() / "src")) {
    if (!entry.is_directory()) continue;
    const auto own = std::ranges::find(order, entry.path().filename().string());
    ASSERT_NE(own, order.end()) << entry.path() << " is not a layer";
    for (const auto& [layer, file] : included_folders(entry.path())) {
      EXPECT_LE(std::ranges::find(order, layer), own) << file << " includes " << layer;
    }
  }
}

TEST(Layers, PublicHeadersIncludeOnlyEachOther) {
  for (const auto& [layer, file] : included_folders(source_folder() / "include")) {
    EXPECT_EQ(layer, "milane") << file;
  }
}

}  // namespace
}  // namespace milane::testing
