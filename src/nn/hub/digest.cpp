// FIPS 180-4.

#include "nn/hub/digest.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

namespace milane::nn {
namespace {

using DigestBlock = std::array<std::uint8_t, 64>;

template <std::size_t N>
std::array<std::uint32_t, N> big_endian_words(const DigestBlock& block) {
  std::array<std::uint32_t, N> words{};
  for (std::size_t i = 0; i < block.size(); ++i) words[i / 4] = words[i / 4] << 8 | block[i];
  return words;
}

/// The first 32 bits of the fractions of the roots of the first primes.
template <std::size_t N>
std::array<std::uint32_t, N> prime_root_fractions(double (*root)(double)) {
  std::array<std::uint32_t, N> fractions{};
  for (std::size_t found = 0, number = 2; found < N; ++number) {
    std::size_t divisor = 2;
    while (number % divisor != 0) ++divisor;
    if (divisor < number) continue;
    const double value = root(static_cast<double>(number));
    fractions[found++] = static_cast<std::uint32_t>((value - std::floor(value)) * 0x1p32);
  }
  return fractions;
}

void compress(std::array<std::uint32_t, 5>& state, const DigestBlock& block) {
  constexpr std::array<std::uint32_t, 4> kRounds{0x5A827999, 0x6ED9EBA1, 0x8F1BBCDC, 0xCA62C1D6};
  auto w = big_endian_words<80>(block);
  for (int i = 16; i < 80; ++i) w[i] = std::rotl(w[i - 3] ^ w[i - 8] ^ w[i - 14] ^ w[i - 16], 1);
  auto v = state;
  for (int i = 0; i < 80; ++i) {
    const auto [a, b, c, d, e] = v;
    const std::uint32_t mixed = i < 20        ? (b & c) | (~b & d)
                                : i / 20 == 2 ? (b & c) | (b & d) | (c & d)
                                              : b ^ c ^ d;
    v = {std::rotl(a, 5) + mixed + e + kRounds[i / 20] + w[i], a, std::rotl(b, 30), c, d};
  }
  for (std::size_t i = 0; i < v.size(); ++i) state[i] += v[i];
}

void compress(std::array<std::uint32_t, 8>& state, const DigestBlock& block) {
  using std::rotr;
  static const auto kRounds = prime_root_fractions<64>([](double x) { return std::cbrt(x); });
  auto w = big_endian_words<64>(block);
  for (int i = 16; i < 64; ++i)
    w[i] = w[i - 16] + (rotr(w[i - 15], 7) ^ rotr(w[i - 15], 18) ^ (w[i - 15] >> 3)) + w[i - 7] +
           (rotr(w[i - 2], 17) ^ rotr(w[i - 2], 19) ^ (w[i - 2] >> 10));
  auto v = state;
  for (int i = 0; i < 64; ++i) {
    const auto [a, b, c, d, e, f, g, h] = v;
    const std::uint32_t low =
        h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + ((e & f) ^ (~e & g)) + kRounds[i] + w[i];
    const std::uint32_t high =
        (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    v = {low + high, a, b, c, d + low, e, f, g};
  }
  for (std::size_t i = 0; i < v.size(); ++i) state[i] += v[i];
}

template <std::size_t N>
std::string digest_of(std::array<std::uint32_t, N> state, std::initializer_list<Bytes> parts) {
  DigestBlock block{};
  std::uint64_t length = 0;
  const auto feed = [&](std::uint8_t byte) {
    block[length++ % block.size()] = byte;
    if (length % block.size() == 0) compress(state, block);
  };
  for (const Bytes part : parts)
    for (const std::byte byte : part) feed(static_cast<std::uint8_t>(byte));
  const std::uint64_t bits = length * 8;
  feed(0x80);
  while (length % block.size() != 56) feed(0);
  for (int shift = 56; shift >= 0; shift -= 8) feed(static_cast<std::uint8_t>(bits >> shift));

  std::string hex;
  for (const std::uint32_t word : state) hex += fmt::format("{:08x}", word);
  return hex;
}

}  // namespace

std::string sha1(std::initializer_list<Bytes> parts) {
  return digest_of<5>({0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0}, parts);
}

std::string sha256(std::initializer_list<Bytes> parts) {
  return digest_of(prime_root_fractions<8>([](double x) { return std::sqrt(x); }), parts);
}

}  // namespace milane::nn
