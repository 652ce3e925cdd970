#include "milane/cache.h"

#include <sys/stat.h>

#include <thread>

#include "base/file.h"
#include "base/json.h"
#include "base/random.h"
#include "devices/engine/plan_cache.h"
#include "engine/lowering/lower.h"
#include "formats/write.h"
#include "milane/model.h"
#include "support/command.h"
#include "support/expect.h"
#include "support/programs.h"

namespace milane::testing {
namespace {

class PlanCache : public ::testing::Test {
 protected:
  // Scales its input by a constant vector that starts with `first`.
  static Program scaler(float first) {
    Builder b;
    return b.build(
        {{"y", b.input("x", DType::fp32, {1, 3}) * b.constant(floats({1, 3}, {first, 2, 3}))}});
  }
  static void expect_right(float first, const ModelOptions& options = {.device = "sim:m4"}) {
    EXPECT_EQ(Model(scaler(first), options).predict({{"x", floats({1, 3}, {1, 1, 2})}}).at("y"),
              floats({1, 3}, {first, 2, 6}));
  }
  fs::path only_entry() const {
    return folder_ / "cache/programs" / list_cache().entries.at(0).key;
  }
  // An entry that is made again is another folder.
  ino_t entry_identity() const {
    struct stat status{};
    stat(only_entry().c_str(), &status);
    return status.st_ino;
  }

  const TemporaryFolder folder_;
  const ScopedVariable variable_{"MILANE_CACHE", folder_ / "cache"};
};

TEST_F(PlanCache, IsKeyedByContentAndChip) {
  expect_right(1);
  const ino_t first = entry_identity();
  expect_right(1);
  EXPECT_EQ(entry_identity(), first);
  expect_right(5);
  expect_right(1, {.device = "sim:m1"});
  expect_right(7, {.device = "sim:m1", .cache = false});
  EXPECT_EQ(list_cache().entries.size(), 3);
}

// Apple's own cache goes by the text, so a second start compiles nothing only if this holds.
TEST_F(PlanCache, GivesTheDriverTheSameProgramAgain) {
  Random random(1);
  Builder b;
  const Var hidden = b.linear(b.input("in put", DType::fp32, {4, 16}),
                              b.constant(random.normal(DType::fp32, {8, 16})));
  const Program program = b.build({{"y", b.softmax(b.unary("gelu", hidden * 0.5))}});
  const engine::Plan fresh = engine::lower(*function_of(program), engine::find_chip("m4"));
  devices::store_plan("key", fresh);
  const formats::Emitted before = formats::emit_for_engine(*fresh.segments.at(0).function);
  const formats::Emitted after =
      formats::emit_for_engine(*devices::find_plan("key").value().segments.at(0).function);
  EXPECT_EQ(after.text, before.text);
  EXPECT_EQ(after.weights, before.weights);
}

TEST_F(PlanCache, MakesADamagedOrNewerEntryAgain) {
  expect_right(1);
  const fs::path weights = only_entry() / "plan/segment-1/weights/weight.bin";
  const std::string sound = read_text(weights);
  std::string flipped = sound;
  flipped.at(129) ^= 0x10;  // In the first weight, after the two headers.
  write_file(weights, flipped);
  expect_right(1);
  EXPECT_EQ(read_text(weights), sound);

  for (const char* description : {"{", "[]", R"({"format_version": 2})"}) {
    write_file(only_entry() / "entry.json", description);
    EXPECT_THAT(list_cache().text(), HasSubstr("damaged or newer"));
    expect_right(1);
    EXPECT_EQ(list_cache().entries.at(0).chip, "m4");
  }
}

TEST_F(PlanCache, IsSkippedWhereItCannotBeWritten) {
  write_file(folder_ / "cache", "a file, not a folder");
  expect_right(1);
}

TEST_F(PlanCache, IsSharedWithoutALock) {
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([] {
      for (const float first : {1.0F, 2.0F, 3.0F}) expect_right(first);
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(list_cache().entries.size(), 3);
}

TEST_F(PlanCache, ClearsOnlyWhatIsOurs) {
  const Model model(scaler(1), {.device = "sim:m4"});
  write_file(folder_ / "cache/notes.txt", "the user's");
  EXPECT_GT(parse_json(clear_cache().json(), "the listing").at("bytes"), 0);
  EXPECT_THAT(list_cache().summary(), HasSubstr("0 programs"));
  EXPECT_TRUE(fs::exists(folder_ / "cache/notes.txt"));
  EXPECT_EQ(model.predict({{"x", floats({1, 3}, {1, 1, 1})}}).at("y"), floats({1, 3}, {1, 2, 3}));
}

}  // namespace
}  // namespace milane::testing
