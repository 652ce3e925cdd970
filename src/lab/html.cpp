#include "lab/html.h"

#include <fmt/core.h>

#include "base/text.h"

namespace milane::lab {
namespace {

constexpr std::string_view kPageStyle = R"(
:root { color-scheme: light dark; --ink: #1d2127; --paper: #fff; --faint: #5f6873; --rule: #dde1e6;
  --panel: #f4f6f8; --good: #19733c; --bad: #b3261e;
  --s0: #1c63c9; --s1: #d95f02; --s2: #1b9e77; --s3: #9048c0; --s4: #c2285c; --s5: #7a7a16; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e4e7eb; --paper: #15181c; --faint: #9aa3ad; --rule: #343a42; --panel: #1f242a;
    --good: #5cc887; --bad: #ff8a80; --s0: #6aa7ff; --s1: #ffa057; --s2: #4fd1a9; --s3: #c792ea;
    --s4: #ff7ba5; --s5: #c9c95a; } }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem; color: var(--ink);
  background: var(--paper); font: 15px/1.5 system-ui, sans-serif; }
h1 { font-size: 1.5rem; overflow-wrap: anywhere; }
h2 { font-size: 1.1rem; margin-top: 2rem; }
pre, .good, .bad { padding: .7rem 1rem; background: var(--panel); border-radius: 4px; }
pre, .table { overflow-x: auto; font-size: 13px; }
pre { white-space: pre-wrap; }
.good { color: var(--good); font-weight: 600; }
.bad { color: var(--bad); font-weight: 600; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem 1rem .25rem 0; text-align: left; border-bottom: 1px solid var(--rule); }
th { color: var(--faint); }
svg { width: 100%; height: auto; }
svg text { fill: var(--faint); font-size: 13px; }
svg .grid { stroke: var(--rule); }
svg .mark { stroke: var(--bad); stroke-dasharray: 4 3; }
)";

}  // namespace

std::string escape_html(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text)) {
    const bool special = c == '&' || c == '<' || c == '>' || c == '"' || c == '\'';
    escaped += special ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return escaped;
}

Page::Page(std::string_view title) : title_(escape_html(title)) {}

void Page::heading(std::string_view text) { body_ += "<h2>" + escape_html(text) + "</h2>\n"; }

void Page::paragraph(std::string_view text) { body_ += "<p>" + escape_html(text) + "</p>\n"; }

void Page::verdict(std::string_view text, bool good) {
  body_ += fmt::format("<p class=\"{}\">{}</p>\n", good ? "good" : "bad", escape_html(text));
}

void Page::code(std::string_view text) { body_ += "<pre>" + escape_html(text) + "</pre>\n"; }

void Page::table(const std::vector<std::vector<std::string>>& rows) {
  body_ += "<div class=\"table\"><table>\n";
  for (const std::vector<std::string>& row : rows) {
    const std::string_view tag = &row == rows.data() ? "th" : "td";
    body_ += "<tr>";
    for (const std::string& cell : row)
      body_ += fmt::format("<{0}>{1}</{0}>", tag, escape_html(cell));
    body_ += "</tr>\n";
  }
  body_ += "</table></div>\n";
}

void Page::plot(const Plot& plot) { body_ += plot.svg(); }

std::string Page::html() const {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{0}</title>
<style>{1}</style>
</head>
<body>
<h1>{0}</h1>
{2}</body>
</html>
)",
                     title_, kPageStyle, body_);
}

}  // namespace milane::lab
