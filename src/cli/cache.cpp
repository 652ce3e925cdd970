#include "milane/cache.h"

#include "cli/commands.h"

namespace milane::cli {
namespace {

int run_cache(const Arguments& arguments) {
  const std::string action = arguments.text("ACTION", "list");
  const CacheListing listing = action == "clear" ? clear_cache() : list_cache();
  if (arguments.json() || action == "list") {
    print_result(arguments, listing);
  } else {
    print((action == "clear" ? "removed " : "") + listing.summary() + "\n");
  }
  return 0;
}

}  // namespace

Command cache_command() {
  return {.name = "cache",
          .summary = "List, size or clear the cache of lowered programs",
          .example = "milane cache clear",
          .options = {{.name = "ACTION",
                       .help = "What to do; the first by default",
                       .choices = {"list", "size", "clear"}}},
          .run = run_cache};
}

}  // namespace milane::cli
