#include "base/text.h"
#include "support/command.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

TEST(Usage, EveryCommandHasHelpWithAnExampleAndCompletes) {
  const std::string help = run_milane({"--help"}).out;
  const std::string completion = run_milane({"completion", "bash"}).out;
  int commands = 0;
  for (const std::string& line : split(help.substr(help.find("Subcommands:")), '\n')) {
    if (line.starts_with("Example")) break;
    if (!line.starts_with("  ") || line[2] == ' ') continue;
    const std::string name = split(trim(line), ' ')[0];
    const Outcome outcome = run_milane({name, "--help"});
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.out.substr(outcome.out.find("Example:")), HasSubstr("milane " + name));
    EXPECT_THAT(outcome.out, HasSubstr("--json"));
    EXPECT_THAT(completion, HasSubstr(name + ":*)"));
    ++commands;
  }
  EXPECT_GT(commands, 0);
}

TEST(Usage, MistakesExitWithTwoAndNameTheCause) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{}, "name a command"},
      {{"completon"}, "did you mean 'completion'"},
      {{"completion"}, "SHELL is required"},
      {{"completion", "csh"}, "bash, zsh, fish"},
      {{"completion", "bash", "--loud"}, "--loud"},
      {{"completion", "bash", "--limit", "speed=1"}, "no limit 'speed'"}};
  for (const auto& [arguments, cause] : cases) {
    const Outcome outcome = run_milane(arguments);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_EQ(outcome.out, "");
  }
}

}  // namespace
}  // namespace milane::testing
