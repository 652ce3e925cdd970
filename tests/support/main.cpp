#include <gmock/gmock.h>

#include "base/file.h"
#include "support/command.h"

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  // No test may read or fill the user's own cache.
  const milane::TemporaryFolder cache;
  const milane::testing::ScopedVariable variable("MILANE_CACHE", cache.path());
  // Nor may it meet another process's staging folders. GNUstep reads TEMP, and ignores TMPDIR.
  const milane::TemporaryFolder staging;
  const milane::testing::ScopedVariable temporary("TEMP", staging.path());
  return RUN_ALL_TESTS();
}
