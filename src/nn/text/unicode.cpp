#include "nn/text/unicode.h"

#include "base/fail.h"
#include "nn/text/utf8.h"

#ifdef MILANE_WITH_TEXT
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <utf8proc.h>

#include <array>
#include <cstdlib>
#include <new>
#endif

namespace milane::nn {

Pattern Pattern::literal(std::string_view text) {
  std::string expression;
  for (const std::string_view character : characters(text))
    expression += fmt::format("\\x{{{:x}}}", std::uint32_t{first_character(character).code});
  return Pattern(expression);
}

#ifdef MILANE_WITH_TEXT
namespace {

/// PCRE2's `\s` and `\w` are not quite Oniguruma's, so they are spelled out.
std::string spell_out_classes(std::string_view expression) {
  const std::string word = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";
  const std::string lone_word = word + "\u00B2\u00B3\u00B9\u00BC-\u00BE";  // Outside brackets.
  std::string result;
  bool in_class = false;
  for (std::size_t i = 0; i < expression.size(); ++i) {
    if (expression[i] != '\\' || i + 1 == expression.size()) {
      if (expression[i] == '[' || expression[i] == ']') in_class = expression[i] == '[';
      result += expression[i];
      continue;
    }
    const char escaped = expression[++i];
    if (escaped == 's' || escaped == 'S')
      result += escaped == 's' ? R"(\p{White_Space})" : R"(\P{White_Space})";
    else if (escaped == 'w')
      result += in_class ? word : "[" + lone_word + "]";
    else if (escaped == 'W' && !in_class)
      result += "[^" + lone_word + "]";
    else
      result += {'\\', escaped};
  }
  return result;
}

std::string pcre_message(int code) {
  std::array<PCRE2_UCHAR, 200> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

std::string map_characters(std::string_view text, utf8proc_int32_t (*map)(utf8proc_int32_t)) {
  std::string result;
  for (const std::string_view character : characters(text))
    result += to_utf8(map(static_cast<utf8proc_int32_t>(first_character(character).code)));
  return result;
}

}  // namespace

std::string normal_form(std::string_view text, bool compose, bool compatibility) {
  if (text.empty()) return {};
  const int options = (compose ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                      (compatibility ? UTF8PROC_COMPAT : 0) | UTF8PROC_STABLE;
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                   &mapped, static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<void, void (*)(void*)> owner(mapped, std::free);
  if (size < 0) fail("cannot normalise the text: {}", utf8proc_errmsg(size));
  return {reinterpret_cast<const char*>(mapped), static_cast<std::size_t>(size)};
}

// utf8proc maps one character to one; these are the common letters that become two.
std::string to_lower(std::string_view text) {
  return map_characters(replace_all(text, "\u0130", "i\u0307"), utf8proc_tolower);
}
std::string to_upper(std::string_view text) {
  return map_characters(replace_all(text, "\u00DF", "SS"), utf8proc_toupper);
}

Pattern::Pattern(std::string_view expression) {
  const std::string source = spell_out_classes(expression);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(
      reinterpret_cast<PCRE2_SPTR>(source.c_str()), source.size(),
      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error, &offset, nullptr);
  if (code == nullptr) fail("cannot read the pattern {:.200}: {}", expression, pcre_message(error));
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // Where that is refused, PCRE2 interprets.
}

std::vector<std::string_view> Pattern::matches(std::string_view text) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> data(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  if (!data) throw std::bad_alloc();
  const auto search = [&](std::size_t from, std::uint32_t options) {
    return pcre2_match(static_cast<const pcre2_code*>(code_.get()),
                       reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                       options | PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, data.get(), nullptr);
  };
  std::vector<std::string_view> found;
  for (std::size_t from = 0; from < text.size();) {
    int status = search(from, 0);
    if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = search(from, PCRE2_NO_JIT);
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0) fail("the tokenizer's pattern cannot split the text: {}", pcre_message(status));
    const PCRE2_SIZE* range = pcre2_get_ovector_pointer(data.get());
    found.push_back(text.substr(range[0], range[1] - range[0]));
    from = range[1];
  }
  return found;
}

#else
namespace {
[[noreturn]] void fail_without_unicode() {
  fail("this build has no tokenizers: it was made without PCRE2 and utf8proc (MILANE_WITH_TEXT)");
}
}  // namespace

std::string normal_form(std::string_view, bool, bool) { fail_without_unicode(); }
std::string to_lower(std::string_view) { fail_without_unicode(); }
std::string to_upper(std::string_view) { fail_without_unicode(); }
Pattern::Pattern(std::string_view) { fail_without_unicode(); }
std::vector<std::string_view> Pattern::matches(std::string_view) const { fail_without_unicode(); }
#endif

}  // namespace milane::nn
