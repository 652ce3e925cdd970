#include "base/file.h"
#include "support/command.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

TEST(Compile, WritesAFolderThatTheOtherCommandsRead) {
  const TemporaryFolder temporary;
  const fs::path folder = temporary / "compiled";
  const std::string model = (source_folder() / "examples/digits.mil").string();
  ASSERT_EQ(run_milane({"compile", model, "--target", "m1", "--output", folder.string()}).status,
            0);
  for (const char* command : {"run", "check", "estimate", "inspect"}) {
    const Outcome outcome = run_milane({command, folder.string()});
    EXPECT_EQ(outcome.status, 0) << command << ": " << outcome.err;
  }
  const Outcome unknown =
      run_milane({"compile", model, "--target", "m9", "--output", (temporary / "no").string()});
  EXPECT_EQ(unknown.status, 2);
  EXPECT_FALSE(fs::exists(temporary / "no"));
}

}  // namespace
}  // namespace milane::testing
