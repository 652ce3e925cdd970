#include "formats/image.h"

#ifdef MILANE_WITH_IMAGES
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_NO_LINEAR
#define STBI_NO_SIMD
#define STBI_NO_STDIO
#define STBI_ASSERT(condition) static_cast<void>(0)
#include <stb/stb_image.h>
#endif

#include <climits>
#include <memory>

#include "base/fail.h"

namespace milane::formats {

bool is_image(Bytes bytes) {
  return as_text(bytes).starts_with("\x89PNG") || as_text(bytes).starts_with("\xFF\xD8\xFF");
}

#ifdef MILANE_WITH_IMAGES

Tensor parse_image(Bytes bytes, ColorLayout layout) {
  if (!is_image(bytes)) fail("this is neither a PNG nor a JPEG");
  if (bytes.size() > INT_MAX) fail("an image file can be 2 GB at most");
  const auto* data = reinterpret_cast<const stbi_uc*>(bytes.data());
  const int size = static_cast<int>(bytes.size());
  const bool gray = layout == ColorLayout::grayscale || layout == ColorLayout::grayscale_fp16;
  const int channels = gray ? 1 : 3;
  int width = 0;
  int height = 0;
  int stored_channels = 0;
  if (stbi_info_from_memory(data, size, &width, &height, &stored_channels) == 0)
    fail("the image is cut short or damaged");
  const Shape shape{1, channels, height, width};
  check_limit(Limit::archive_bytes, byte_count(DType::fp32, shape), "the decoded image");

  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_memory(data, size, &width, &height, &stored_channels, channels),
      stbi_image_free);
  if (!pixels || shape != Shape{1, channels, height, width})
    fail("the image is cut short or damaged");
  Tensor tensor = Tensor::uninitialized(DType::fp32, shape);
  float* next = tensor.mutable_values<float>().data();
  for (int plane = 0; plane < channels; ++plane) {
    const int channel = layout == ColorLayout::bgr ? 2 - plane : plane;
    for (std::int64_t i = 0; i < std::int64_t{height} * width; ++i)
      *next++ = pixels.get()[i * channels + channel];
  }
  return tensor;
}

#else

Tensor parse_image(Bytes /*bytes*/, ColorLayout /*layout*/) {
  fail("this build cannot read images; give the pixels as an .npy file");
}

#endif

}  // namespace milane::formats
