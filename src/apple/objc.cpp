#include "apple/objc.h"

#include <algorithm>

#include "base/fail.h"

namespace milane::apple {
namespace {

struct ObjcRuntime {
  template <typename Signature>
  static Signature* need(const char* name) {
    return require_function<Signature>(Framework::objc, name);
  }

  Id (*get_class)(const char*) = need<Id(const char*)>("objc_getClass");
  const void* (*register_name)(const char*) = need<const void*(const char*)>("sel_registerName");
  void* (*instance_method)(Id,
                           const void*) = need<void*(Id, const void*)>("class_getInstanceMethod");
  void* (*class_method)(Id, const void*) = need<void*(Id, const void*)>("class_getClassMethod");
  const char* (*type_encoding)(void*) = need<const char*(void*)>("method_getTypeEncoding");

  // Apple's runtime has these three. GNU's looks a method up instead, and has pools as objects.
  void* message_send = find_symbol(Framework::objc, "objc_msgSend");
  void* (*push_pool)() = find_function<void*()>(Framework::objc, "objc_autoreleasePoolPush");
  void (*pop_pool)(void*) = find_function<void(void*)>(Framework::objc, "objc_autoreleasePoolPop");
  void* (*look_up)(Id, const void*) = message_send != nullptr
                                          ? nullptr
                                          : need<void*(Id, const void*)>("objc_msg_lookup");
};

const ObjcRuntime& objc_runtime() {
  static const ObjcRuntime runtime;
  return runtime;
}

constinit const Method<Id()> kRetain{Framework::foundation, "NSObject", "-retain"};
constinit const Method<void()> kRelease{Framework::foundation, "NSObject", "-release"};
constinit const Method<Id()> kClassOf{Framework::foundation, "NSObject", "-class"};
constinit const Method<bool(Id)> kIsKindOf{Framework::foundation, "NSObject", "-isKindOfClass:"};
constinit const ClassMethod<Id()> kNewPool{Framework::foundation, "NSAutoreleasePool", "+new"};

// Drops a bracketed type, such as a struct, from the front of `rest`.
void skip_brackets(std::string_view& rest) {
  int depth = 0;
  do {
    if (std::string_view("{[(<").find(rest.front()) != std::string_view::npos) ++depth;
    if (std::string_view("}])>").find(rest.front()) != std::string_view::npos) --depth;
    rest.remove_prefix(1);
  } while (depth > 0 && !rest.empty());
}

// Takes one type from the front of `rest`, and gives its plain code; 0 if there is none.
char take_type(std::string_view& rest) {
  constexpr std::string_view kNoise = "0123456789+-rnNoORVA";
  rest.remove_prefix(std::min(rest.find_first_not_of(kNoise), rest.size()));
  if (rest.empty()) return 0;
  const char code = rest.front();
  skip_brackets(rest);
  if (code == '^') take_type(rest);
  if (code == '@' && rest.starts_with('?')) rest.remove_prefix(1);
  if (code == '@' && rest.starts_with('<')) skip_brackets(rest);
  if (code == '@' && rest.starts_with('"'))
    rest.remove_prefix(std::min(rest.find('"', 1), rest.size() - 1) + 1);
  if (code == '*' || code == '[') return '^';
  if (code == 'c' || code == 'C') return 'B';
  return code == '#' ? '@' : code;
}

void release_quietly(Id object) noexcept {
  try {
    kRelease(object);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a destructor has nobody to tell.
  }
}

}  // namespace

Id find_class(Framework framework, const char* name) {
  open_framework(framework);
  return objc_runtime().get_class(name);
}

std::string plain_encoding(std::string_view encoding) {
  std::string plain;
  while (const char code = take_type(encoding)) plain += code;
  return plain;
}

std::string Message::title() const {
  return fmt::format("{}[{} {}]", name_[0], owner_ != nullptr ? owner_ : "id", name_ + 1);
}

Id Message::owner_class() const {
  if (class_ == nullptr) class_ = find_class(framework_, owner_);
  if (class_ == nullptr) fail_device("this system's frameworks have no class {}", owner_);
  return class_;
}

void Message::check(Id receiver) const {
  const ObjcRuntime& runtime = objc_runtime();
  Id owner = owner_ != nullptr ? owner_class() : kClassOf(receiver);
  const void* selector = runtime.register_name(name_ + 1);
  void* method =
      (name_[0] == '+' ? runtime.class_method : runtime.instance_method)(owner, selector);
  if (method == nullptr) fail_device("this system's frameworks have no method {}", title());
  const char* found = runtime.type_encoding(method);
  const std::string plain = plain_encoding(found != nullptr ? found : "");
  if (plain != encoding_) {
    fail_device("the signature of {} has changed from {} to {}, so it is not safe to call", title(),
                encoding_, plain);
  }
  selector_ = selector;
}

const void* Message::checked_selector(Id receiver) const {
  if (selector_ == nullptr) check(receiver);
  return selector_;
}

void* Message::implementation(Id receiver, const void* selector) {
  const ObjcRuntime& runtime = objc_runtime();
  return runtime.look_up != nullptr ? runtime.look_up(receiver, selector) : runtime.message_send;
}

void Message::fail_raised() const {
  fail_device(
      "{} raised an exception; a system update may have changed what it expects, so run `milane "
      "doctor`",
      title());
}

Owned Owned::retain(Id object) { return adopt(object != nullptr ? kRetain(object) : nullptr); }

Owned Owned::adopt(Id object) {
  Owned owned;
  owned.object_ = object;
  return owned;
}

Owned::~Owned() {
  if (object_ == nullptr) return;
  const Pool pool;  // For what its dealloc autoreleases.
  release_quietly(object_);
}

Pool::Pool()
    : token_(objc_runtime().push_pool != nullptr ? objc_runtime().push_pool() : kNewPool()) {}

Pool::~Pool() {
  if (objc_runtime().pop_pool != nullptr) {
    objc_runtime().pop_pool(token_);
  } else {
    release_quietly(static_cast<Id>(token_));
  }
}

bool is_kind_of(Id object, const char* foundation_class) {
  return object != nullptr &&
         kIsKindOf(object, find_class(Framework::foundation, foundation_class));
}

}  // namespace milane::apple
