#include "base/file.h"

#include "support/command.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

std::ptrdiff_t entries_of(const fs::path& folder) {
  return std::distance(fs::directory_iterator(folder), fs::directory_iterator());
}

TEST(Files, AnUncommittedWriteLeavesTheOldFile) {
  const TemporaryFolder folder;
  write_file(folder / "a", "old");
  StagedFile(folder / "a").write("new");
  EXPECT_EQ(read_text(folder / "a"), "old");
  EXPECT_EQ(entries_of(folder.path()), 1);
}

TEST(Files, AFolderIsReplacedWhole) {
  const TemporaryFolder folder;
  write_file(folder / "out/old", "1");
  {
    StagedFolder staged(folder / "out/");
    write_file(staged.path() / "new", "2");
    EXPECT_TRUE(fs::exists(folder / "out/old"));
    staged.commit();
  }
  EXPECT_FALSE(fs::exists(folder / "out/old"));
  EXPECT_EQ(read_text(folder / "out/new"), "2");
  EXPECT_EQ(entries_of(folder.path()), 1);
}

TEST(Files, AFullDiskIsNamed) {
  if (!fs::exists("/dev/full")) GTEST_SKIP() << "this system has no /dev/full";
  EXPECT_THAT(error_of([] { write_file("/dev/full", "x"); }), HasSubstr("No space left"));
}

TEST(Files, TextLosesItsByteOrderMarkAndUtf16IsNamed) {
  const TemporaryFolder folder;
  write_file(folder / "a", "\xEF\xBB\xBFtext");
  EXPECT_EQ(read_text(folder / "a"), "text");
  write_file(folder / "b", "\xFF\xFEt");
  EXPECT_THAT(error_of([&] { read_text(folder / "b"); }), HasSubstr("UTF-16"));
  EXPECT_THAT(error_of([&] { read_text(folder.path()); }), HasSubstr("a folder"));
}

TEST(Files, ReleasedPagesComeBack) {
  const TemporaryFolder folder;
  write_file(folder / "a", std::string(10000, 'x'));
  for (const Tensor& tensor : {map_file(folder / "a"), Tensor::full(DType::uint8, {10000}, 'x')}) {
    release_pages(tensor);
    EXPECT_EQ(as_text(tensor.bytes()), std::string(10000, 'x'));
  }
}

TEST(Paths, StayInsideTheModelsFolder) {
  const TemporaryFolder folder;
  write_file(folder / "model/weights/w.bin", "w");
  write_file(folder / "model-private/other", "x");
  fs::create_symlink("../model-private/other", folder / "model/link");
  EXPECT_EQ(read_text(resolve_inside(folder / "model/", "weights/w.bin")), "w");
  const std::vector<std::string> names{"../model-private/other", folder / "model-private/other",
                                       "link"};
  for (const std::string& name : names) {
    EXPECT_THAT(error_of([&] { resolve_inside(folder / "model", name); }), HasSubstr("leads out"));
  }
}

TEST(Paths, FollowAHubSnapshotToItsOwnBlobsOnly) {
  const TemporaryFolder folder;
  write_file(folder / "a/blobs/1", "mine");
  write_file(folder / "b/blobs/2", "theirs");
  const fs::path snapshot = folder / "a/snapshots/commit";
  fs::create_directories(snapshot);
  fs::create_symlink("../../blobs/1", snapshot / "one");
  fs::create_symlink("../../../b/blobs/2", snapshot / "two");
  EXPECT_EQ(read_text(resolve_inside(snapshot, "one")), "mine");
  EXPECT_THAT(error_of([&] { resolve_inside(snapshot, "two"); }), HasSubstr("leads out"));
}

TEST(Paths, TemporaryAndCacheFoldersArePrivate) {
  const TemporaryFolder folder;
  const ScopedVariable variable("MILANE_CACHE", folder / "cache");
  EXPECT_EQ(fs::status(folder.path()).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(cache_folder()).permissions(), fs::perms::owner_all);
  fs::permissions(folder / "cache", fs::perms::all);
  EXPECT_THAT(error_of([] { cache_folder(); }), HasSubstr("others can write"));
}

}  // namespace
}  // namespace milane::testing
