#pragma once

#include <initializer_list>
#include <string>

#include "base/file.h"

namespace milane::nn {

// Of the parts in a row, in lower-case hex. The hub names a large file by its SHA-256, and a small
// one by Git's SHA-1.
std::string sha1(std::initializer_list<Bytes> parts);
std::string sha256(std::initializer_list<Bytes> parts);

}  // namespace milane::nn
