#include <gmock/gmock.h>

#include "base/file.h"
#include "support/command.h"

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  // No test may read or fill the user's own cache.
  const milane::TemporaryFolder cache;
  const milane::testing::ScopedVariable variable("MILANE_CACHE", cache.path());
  return RUN_ALL_TESTS();
}
