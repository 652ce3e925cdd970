#pragma once

// MIL's types and inline values as protobuf messages.

#include <optional>

#include "formats/coreml/message.h"
#include "mil/type.h"

namespace milane::formats {

/// Nothing for a type that only an attribute can have, such as a tuple.
std::optional<mil::Type> decode_type(const Message& type);
/// The data of a tensor or list of this type, from an `ImmediateValue`.
Tensor decode_immediate(const Message& immediate, const mil::Type& type);

Encoder encode_type(const mil::Type& type);
/// A whole `Value`.
Encoder encode_immediate(const Tensor& data, const mil::Type& type);

}  // namespace milane::formats
