#include "capi/boundary.h"

#include <array>
#include <new>

#include "milane/version.h"

namespace milane::capi {
namespace {

// By `milane_dtype`.
constexpr std::array kDTypesOfC{DType::string, DType::boolean, DType::fp16,  DType::bf16,
                                DType::fp32,   DType::fp64,    DType::int8,  DType::int16,
                                DType::int32,  DType::int64,   DType::uint8, DType::uint16,
                                DType::uint32, DType::uint64};

thread_local std::string last_message;
thread_local const char* last_error = "";

void remember(const char* message) noexcept {
  try {
    last_message = message;
    last_error = last_message.c_str();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
  }
}

}  // namespace

milane_status guarded(FunctionRef<void()> call) noexcept {
  try {
    call();
    return MILANE_OK;
  } catch (const Error& error) {
    remember(error.what());
    return static_cast<milane_status>(error.kind());
  } catch (const std::bad_alloc&) {
    remember("out of memory");
  } catch (const std::exception& error) {
    remember(error.what());
  } catch (...) {
    remember("an unknown exception was thrown");
  }
  return MILANE_INVALID;
}

void check_struct_size(std::size_t size, const char* name) {
  constexpr std::size_t kLargestStruct = 4096;
  if (size < sizeof(size) || size > kLargestStruct)
    fail("set {}.size to the size of its struct", name);
}

void check_unknown_fields(const void* given, std::size_t size, std::size_t known,
                          const char* name) {
  for (std::size_t i = known; i < size; ++i) {
    if (static_cast<const char*>(given)[i] == 0) continue;
    fail("{} sets a field that milane {} does not have", name, version());
  }
}

milane_dtype to_c(DType dtype) {
  const auto* const found = std::ranges::find(kDTypesOfC, dtype);
  return found == kDTypesOfC.end() ? MILANE_OTHER_DTYPE
                                   : static_cast<milane_dtype>(found - kDTypesOfC.begin());
}

DType from_c(milane_dtype dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  if (index == 0 || index >= kDTypesOfC.size())
    fail("{} is not the type of a buffer's elements", index);
  return kDTypesOfC[index];
}

}  // namespace milane::capi

const char* milane_last_error() { return milane::capi::last_error; }

const char* milane_version() {
  return milane::version().data();  // Of a literal, so it ends with a NUL.
}
