#include <cstring>
#include <span>

#include "formats/compiled/program.h"
#include "formats/compiled/registers.h"
#include "formats/samples.h"

namespace milane::testing {
namespace {

using formats::append_binary;
using U32 = std::uint32_t;
using U64 = std::uint64_t;

std::string words_of(const std::vector<U32>& words) {
  return std::string(as_text(std::as_bytes(std::span(words))));
}

std::string padded_to(std::string bytes, std::size_t size) {
  bytes.resize(size);
  return bytes;
}

/// Two H13 tasks: the second lies at 0x100, and has the extra header word.
std::string linked_tasks() {
  return padded_to(words_of({0, 12U << 16, 0, 0, 0, 0, 0, 0x100, 0, 0, 0x04000000, 0x0001004D, 1}),
                   0x100) +
         words_of({1, 0, 0, 0, 0, 0, 0, 0, 0, 0x23, 7, 0xC804, 0x0012000C});
}

/// The start of the task for a relu on H14, as joshuaswarren/mil-hwx-compiler records it.
std::string packed_task() {
  return std::string(16, '\0') +
         words_of({23U << 16,  0,    0x2A,       0,        0xFFF868,   0,    0,       0x50001,
                   0x00000640, 0x80, 0xB32E0000, 0x10001,  0x40,       0x40, 0x10001, 0,
                   0x14001,    1,    0x200001,   0x100000, 0x22008444, 0,    0});
}

std::string load_command(U32 kind, const std::string& body) {
  return words_of({kind, static_cast<U32>(body.size() + 8)}) + body;
}

std::string segment_command(const char* name, const char* section, U64 address, U64 offset,
                            U64 size, U32 protection) {
  std::string body = padded_to(name, 16);
  append_binary(body, address, size, offset, offset != 0 ? size : 0, protection, protection, U32{1},
                U32{0});
  body += padded_to(section, 16) + padded_to(name, 16);
  append_binary(body, address, size, static_cast<U32>(offset));
  return load_command(0x19, padded_to(body, 144));
}

/// With the tasks after the symbols, where no known compiler puts them.
std::string hwx_of(U32 subtype, const std::string& tasks) {
  const std::string names =
      std::string("float16:t5=r1;2;0") + '\0' + "a:b:t11=ar1;0;2;12=s192c:ar1;0;77;13=s2w:5" + '\0';
  std::string file = words_of({0xBEEFFACE, 0x80, subtype, 2, 5, 0, 0, 0});
  file += segment_command("__FVMLIB", "__data", 0x30004000, 0, 384, 2);
  file += segment_command("__TEXT", "__text", 0x30008000, 0x280, tasks.size(), 5);
  file += load_command(0x40, words_of({24, 0, 0x30004000, 0}) + padded_to("a:b", 8));
  file += load_command(0x08, padded_to("compiler v1", 16));
  file += load_command(0x02, words_of({0x200, 2, 0x220, static_cast<U32>(names.size())}));
  file = padded_to(file, 0x200) + words_of({0, 0x80, 0, 0, 18, 0x20, 0, 0}) + names;
  return padded_to(file, 0x280) + tasks;
}

std::string ane_of(std::size_t header_size, const std::string& tasks, U32 count) {
  std::string file;
  append_binary(file, U64{tasks.size() + 64}, U32{13 * 4}, count, U64{tasks.size()}, U64{64},
                U32{1}, U32{1});
  file.resize(0xA8 + 4 * 48);
  for (const U64 channels : {5, 3})
    append_binary(file, U64{1}, channels, U64{1}, U64{8}, U64{64}, U64{64});
  return padded_to(file, header_size) + tasks + std::string(64, '\0');
}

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
