#include "formats/compiled/e5.h"

#include "formats/e5_samples.h"
#include "formats/samples.h"

namespace milane::testing {
namespace {

TEST(E5, ReadsSymbolsThroughTheirSections) {
  const formats::E5Program program = formats::decode_e5(as_bytes(e5_with_header()));
  ASSERT_FALSE(program.stop) << program.stop->what();
  EXPECT_TRUE(program.has_header);
  EXPECT_THAT(program.build_info, ElementsAre(std::pair("input-file-path", "model.mil")));
  EXPECT_EQ(program.symbols.at(0).type, "fp16");
  EXPECT_EQ(program.symbols.at(0).shape, (Shape{1, 64}));
  EXPECT_EQ(program.symbols.at(2).type, "ane");
  EXPECT_EQ(program.symbols.at(2).program, "main/main_ane/model.anehash");
  EXPECT_THAT(program.symbols.at(3).inputs, ElementsAre("x"));
}

TEST(E5, WalksAnyOtherLayoutForItsStrings) {
  const formats::E5Program program = formats::decode_e5(as_bytes(e5_without_header()));
  ASSERT_FALSE(program.stop) << program.stop->what();
  EXPECT_EQ(program.version, 4);
  EXPECT_THAT(program.strings,
              ElementsAre("Op0_Cast", "Op1_AneInference", "compiler", "3520", "__arg_frame"));
  EXPECT_THAT(program.build_info, ElementsAre(std::pair("compiler", "3520")));
  EXPECT_EQ(program.sections.at(0).name, "__arg_frame");
}

TEST(E5, ACutOrForeignFileStops) {
  EXPECT_TRUE(formats::decode_e5(as_bytes("just some text, long enough")).stop);
  for (const std::string& file : {e5_with_header(), e5_without_header()}) {
    for (const std::size_t size : {file.size() / 2, file.size() - 4})
      EXPECT_TRUE(formats::decode_e5(as_bytes(file).first(size)).stop) << size;
    EXPECT_GT(count_refused_damage(file,
                                   [](std::string_view bytes) {
                                     if (const auto stop = formats::decode_e5(as_bytes(bytes)).stop)
                                       throw formats::DecodeError(*stop);
                                   }),
              40);
  }
}

}  // namespace
}  // namespace milane::testing
