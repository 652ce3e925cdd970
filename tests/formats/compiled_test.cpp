#include <cstring>

#include "formats/compiled/program.h"
#include "formats/compiled/registers.h"
#include "formats/hwx_samples.h"
#include "formats/samples.h"

namespace milane::testing {
namespace {

std::vector<U32> addresses_of(const formats::Task& task) {
  std::vector<U32> addresses;
  for (const formats::RegisterWrite& write : task.writes) addresses.push_back(write.address);
  return addresses;
}

TEST(Hwx, FollowsTheLoadCommands) {
  const formats::CompiledProgram program = formats::decode_hwx(as_bytes(hwx_of(4, linked_tasks())));
  ASSERT_FALSE(program.stop) << program.stop->what();
  EXPECT_EQ(program.generation, 13);
  EXPECT_EQ(program.banner, "compiler v1");
  ASSERT_EQ(program.ports.size(), 1);
  const formats::CompiledPort& port = program.ports[0];
  EXPECT_EQ(port.name + " " + port.direction + " " + port.dtype + " " + port.axes,
            "a:b output float16 cw");
  EXPECT_EQ(port.shape, (Shape{2, 77}));
  EXPECT_EQ(port.strides, (Shape{192, 2}));
  ASSERT_EQ(program.tasks.size(), 2);
  EXPECT_THAT(addresses_of(program.tasks[0]), ElementsAre(0, 4));
  EXPECT_THAT(addresses_of(program.tasks[1]), ElementsAre(0xC804));
}

TEST(Hwx, ReadsTheLaterTaskLayout) {
  const formats::CompiledProgram program = formats::decode_hwx(as_bytes(hwx_of(5, packed_task())));
  ASSERT_FALSE(program.stop) << program.stop->what();
  ASSERT_EQ(program.tasks.size(), 1);
  EXPECT_THAT(addresses_of(program.tasks[0]), ElementsAre(0x1900, 0, 0xC, 0x10, 0x14, 0x1C, 0x28,
                                                          0x2C, 0x38, 0x3C, 0x1110, 0x1114));

  const std::string nine_words = words_of({11U << 16, 0, 0, 0, 0, 0, 0, 0, 1, 3, 64});
  EXPECT_THAT(addresses_of(formats::decode_hwx(as_bytes(hwx_of(7, nine_words))).tasks.at(0)),
              ElementsAre(0xC));
}

TEST(Hwx, ACutFileGivesWhatCameBefore) {
  const formats::CompiledProgram program =
      formats::decode_hwx(as_bytes(hwx_of(4, linked_tasks())).first(0x390));
  EXPECT_EQ(program.ports.size(), 1);
  EXPECT_EQ(program.tasks.size(), 1);
  EXPECT_EQ(program.stop->offset(), 0x390);
  EXPECT_EQ(formats::decode_hwx(as_bytes("not a program")).stop->offset(), 0);
}

TEST(Hwx, ATaskThatPointsBackEndsTheList) {
  std::string tasks = linked_tasks();
  const U32 itself = 0x100;
  std::memcpy(tasks.data() + 0x11C, &itself, 4);
  const formats::CompiledProgram program = formats::decode_hwx(as_bytes(hwx_of(4, tasks)));
  EXPECT_EQ(program.tasks.size(), 2);
  EXPECT_THAT(program.stop->what(), HasSubstr("does not lie after"));
}

TEST(Ane, HasEitherHeaderAndEitherTaskLayout) {
  for (const std::size_t header : {0x800, 0x1000}) {
    const std::string file = ane_of(header, linked_tasks(), 2);
    EXPECT_TRUE(formats::is_ane(as_bytes(file)));
    const formats::CompiledProgram program = formats::decode_ane(as_bytes(file));
    EXPECT_FALSE(program.stop);
    EXPECT_EQ(program.ports.at(0).shape, (Shape{1, 3, 1, 8}));
    EXPECT_EQ(program.ports.at(1).shape, (Shape{1, 5, 1, 8}));
    EXPECT_EQ(program.tasks.at(1).offset, header + 0x100);

    const formats::CompiledProgram cut = formats::decode_ane(as_bytes(file).first(file.size() - 1));
    EXPECT_EQ(cut.tasks.size(), 2);
    EXPECT_EQ(cut.stop->offset(), file.size() - 1);
    EXPECT_EQ(formats::decode_ane(as_bytes(ane_of(header, packed_task(), 1))).generation, 14);
  }
}

TEST(Registers, AreNamedWhereKnownAndRawWhereNot) {
  const formats::RegisterMap h13(13);
  EXPECT_EQ(h13.at(0).name, "Common.InDim");
  EXPECT_EQ(h13.at(0).fields.at(0).of(0x0001004D), 77);
  EXPECT_EQ(h13.at(0x1F84C).name, "KernelDMASrc.CoeffBaseAddr[1]");
  EXPECT_EQ(h13.at(0x4814).name, "L2+0x14");
  EXPECT_EQ(h13.at(0x2000).name, "0x02000");
  EXPECT_EQ(formats::RegisterMap(16).at(0xC).name, "Common.InChannels");
  EXPECT_EQ(formats::RegisterMap(0).at(0).name, "0x00000");
}

TEST(Hwx, DamagedFilesEndInAResult) {
  const auto throw_stop = [](const formats::CompiledProgram& program) {
    if (program.stop) throw formats::DecodeError(*program.stop);
  };
  for (const std::string& file : {hwx_of(4, linked_tasks()), hwx_of(5, packed_task())})
    EXPECT_GE(count_refused_damage(file,
                                   [&](std::string_view bytes) {
                                     throw_stop(formats::decode_hwx(as_bytes(bytes)));
                                   }),
              50);
  EXPECT_GE(count_refused_damage(
                ane_of(0x800, linked_tasks(), 2),
                [&](std::string_view bytes) { throw_stop(formats::decode_ane(as_bytes(bytes))); }),
            50);
}

}  // namespace
}  // namespace milane::testing
