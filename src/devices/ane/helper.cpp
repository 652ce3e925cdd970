#include "devices/ane/helper.h"

#include <algorithm>
#include <optional>

#include "base/fail.h"
#include "base/text.h"
#include "devices/ane/failure.h"
#include "devices/ane/known_answer.h"
#include "devices/ane/route.h"
#include "devices/ane/staging.h"
#include "milane/version.h"

namespace milane::devices::ane {
namespace {

// Apple's frameworks may print too.
constexpr std::string_view kReplyMark = "milane-helper ";
constexpr const char* kTimeLimit = "MILANE_ANE_TIMEOUT";

std::vector<std::string> as_helper(std::vector<std::string> command) {
  command.emplace_back(kHelperArgument);
  return command;
}

void do_task(const Json& request) {
  if (request.at("version").get<std::string>() != version()) {
    fail_device("the helper is milane {}, not {}; set MILANE_HELPER to the matching command",
                version(), request.at("version").get<std::string>());
  }
  const std::string route = request.at("route");
  if (!request.contains("folder")) return run_known_answer(route);
  const fs::path folder = request.at("folder").get<std::string>();
  ProgramSource source{std::string(as_text(map_file(folder / "model.mil").bytes()))};
  for (const Json& entry : request.at("weights")) {
    const std::string path = entry;
    source.weights[path] = map_file(resolve_inside(folder, path));
  }
  make_route(route)->compile_and_load(source);
}

Json answer(const std::string& line) {
  try {
    do_task(parse_json(line, "the request"));
    return Json::object();
  } catch (const EngineFailure& failure) {
    return {{"error", failure.what()}, {"kind", failure.kind()}, {"step", failure.step()}};
  } catch (const std::exception& error) {
    return {{"error", error.what()}};
  }
}

// `staged` gains the folders that the helper announces meanwhile.
std::optional<Json> read_reply(apple::Child& child, double seconds,
                               std::vector<std::string>& staged) {
  while (const std::optional<std::string> line = child.read_line(seconds)) {
    const std::size_t mark = line->find(kReplyMark);
    if (mark == std::string::npos) continue;
    Json reply = parse_json(line->substr(mark + kReplyMark.size()), "the helper's reply");
    if (!reply.contains("staged")) return std::optional<Json>(std::in_place, std::move(reply));
    staged.push_back(reply.at("staged").get<std::string>());
  }
  return std::nullopt;
}

}  // namespace

Helper::Helper(std::vector<std::string> command) : child_(as_helper(std::move(command))) {}

void Helper::test_known_answer(std::string_view route) {
  ask({{"route", route}}, seconds_setting(kTimeLimit, 60));
}

void Helper::compile(std::string_view route, const ProgramSource& source) {
  const TemporaryFolder folder;
  write_source(folder.path(), source);
  Json request{{"route", route}, {"folder", folder.path().string()}, {"weights", Json::array()}};
  for (const auto& file : source.weights) request["weights"].push_back(file.first);
  ask(std::move(request), seconds_setting(kTimeLimit, 1800));
}

void Helper::ask(Json request, double seconds) {
  request["version"] = version();
  is_alive_ = false;  // Until it replies: an interrupt would leave the reply for the next request.
  child_.write(dump(request, -1) + "\n");
  std::vector<std::string> staged;
  if (const std::optional<Json> reply = read_reply(child_, seconds, staged)) {
    is_alive_ = true;
    if (!reply->contains("error")) return;
    const std::string error = reply->at("error");
    if (reply->contains("step")) throw EngineFailure(reply->at("step"), reply->at("kind"), error);
    throw Error(ErrorKind::device, error);
  }
  const apple::Ending ending = child_.finish(std::min(seconds, 2.0));
  read_reply(child_, 0, staged);
  for (const std::string& folder : staged) FolderLock(folder).remove();
  fail_device(
      "the child process that called Apple's frameworks {}\n  likely cause: a system update has "
      "changed them, or the engine's service is stalled\n  next step: run `milane doctor`",
      ending.text());
}

void serve_as_helper(std::istream& requests, void (*print)(std::string_view)) {
  const auto reply = [print](const Json& json) {
    print(fmt::format("{}{}\n", kReplyMark,
                      json.dump(-1, ' ', true, Json::error_handler_t::replace)));
  };
  Staging::observer = [reply](const fs::path& folder) { reply({{"staged", folder.string()}}); };
  for (std::string line; std::getline(requests, line);) reply(answer(line));
}

double seconds_setting(const char* name, double fallback) {
  const std::optional<std::string> text = environment(name);
  const std::optional<double> seconds = text ? parse_real(*text) : fallback;
  if (!seconds || !(*seconds >= 0)) fail("{} must be a number of seconds, not '{}'", name, *text);
  return *seconds;
}

}  // namespace milane::devices::ane
