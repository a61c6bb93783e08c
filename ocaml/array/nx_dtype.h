/* The dtypes of nx_array, and conversions for the floats that C lacks.
   It needs no OCaml header. Later releases may add dtypes at the end.

   Generated kernels take their conversions from this text too. So those are valid as C++ and
   as Metal, and choose between values instead of branching, which lets loops vectorise. */

#ifndef NX_DTYPE_H
#define NX_DTYPE_H

#include <stdint.h>
#include <string.h>

enum {
  NX_FLOAT64, NX_FLOAT32, NX_FLOAT16, NX_BFLOAT16,
  NX_FLOAT8_E4M3FN, NX_FLOAT8_E5M2, NX_FLOAT4_E2M1FN,
  NX_INT64, NX_UINT64, NX_INT32, NX_UINT32, NX_INT16, NX_UINT16,
  NX_INT8, NX_UINT8, NX_INT4, NX_UINT4,
  NX_COMPLEX128, NX_COMPLEX64, NX_BOOL, NX_BIT, NX_FLOAT8_E8M0FNU,
  NX_DTYPE_COUNT
};

/* As Dtype.name gives it; NULL for a code that is no dtype. */
static inline const char *nx_dtype_name(int dtype) {
  static const char *const names[NX_DTYPE_COUNT] = {
      "float64", "float32", "float16", "bfloat16",
      "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn",
      "int64", "uint64", "int32", "uint32", "int16", "uint16",
      "int8", "uint8", "int4", "uint4",
      "complex128", "complex64", "bool", "bit", "float8_e8m0fnu"};
  return dtype >= 0 && dtype < NX_DTYPE_COUNT ? names[dtype] : NULL;
}

/* The width of one element; 0 for a code that is no dtype. */
static inline int nx_dtype_bits(int dtype) {
  static const uint8_t bits[NX_DTYPE_COUNT] = {
      64, 32, 16, 16, 8, 8, 4, 64, 64, 32, 32, 16, 16, 8, 8, 4, 4, 128, 64, 8, 1, 8};
  return dtype >= 0 && dtype < NX_DTYPE_COUNT ? bits[dtype] : 0;
}

/* Names that start with nx_private_ may change in any release. */

static inline uint32_t nx_private_bits(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

static inline float nx_private_float(uint32_t bits) {
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

/* A number as a float of e exponent and m mantissa bits, at most `ceiling` in magnitude. */
static inline uint32_t nx_private_encode(uint32_t bits, int e, int m, uint32_t ceiling) {
  const int shift = 23 - m;
  const uint32_t rebias = (128u - (1u << (e - 1))) << 23;
  const uint32_t anchor = rebias + ((1u + shift) << 23);
  uint32_t magnitude = bits & 0x7FFFFFFFu;
  uint32_t small = nx_private_bits(nx_private_float(magnitude) + nx_private_float(anchor)) - anchor;
  uint32_t bias = (1u << (shift - 1)) - 1 + ((magnitude >> shift) & 1);
  uint32_t code = magnitude < rebias + (1u << 23) ? small : (magnitude - rebias + bias) >> shift;
  return (bits >> 31 << (e + m)) | (code < ceiling ? code : ceiling);
}

/* The float's bits for a finite code. */
static inline uint32_t nx_private_decode(uint32_t code, int e, int m) {
  const int shift = 23 - m;
  const uint32_t rebias = (128u - (1u << (e - 1))) << 23;
  const uint32_t anchor = rebias + ((1u + shift) << 23);
  uint32_t magnitude = code & ((1u << (e + m)) - 1);
  uint32_t small = nx_private_bits(nx_private_float(anchor + magnitude) - nx_private_float(anchor));
  uint32_t bits = magnitude >> m == 0 ? small : (magnitude << shift) + rebias;
  return (code >> (e + m) << 31) | bits;
}

static inline int nx_private_is_nan(uint32_t bits) { return (bits & 0x7FFFFFFFu) > 0x7F800000u; }

/* Rounds to odd, after which a second rounding to a narrower float is exact. */
static inline float nx_private_to_odd(double x) {
  float nearest = (float)x;
  int went_up = x > 0 ? nearest > x : nearest < x, is_inexact = nearest < x || nearest > x;
  return nx_private_float((nx_private_bits(nearest) - (uint32_t)went_up) | (uint32_t)is_inexact);
}

/* A NaN keeps its sign and the top of its payload between float and float16, and becomes quiet. */

static inline uint16_t nx_private_f16_nan(uint32_t bits) {
  return (uint16_t)((bits >> 31 << 15) | 0x7E00 | (bits >> 13 & 0x3FF));
}

static inline uint32_t nx_private_f32_nan(uint32_t code) {
  return (code >> 15 << 31) | 0x7FC00000u | (code & 0x3FF) << 13;
}

static inline uint8_t nx_private_to_e4m3fn(uint32_t bits) {
  uint32_t code = nx_private_encode(bits, 4, 3, 0x7E);
  return (uint8_t)(nx_private_is_nan(bits) ? code | 0x7F : code);
}

/* To a narrow float: one rounding, ties to even, bit for bit as Ops.cast. Too large a magnitude
   gives infinity, or 448 in float8_e4m3fn and 6 in float4_e2m1fn, where NaN gives +0. */

static inline uint16_t nx_f32_to_f16(float x) {
  uint32_t bits = nx_private_bits(x), code = nx_private_encode(bits, 5, 10, 0x7C00);
  return (uint16_t)(nx_private_is_nan(bits) ? nx_private_f16_nan(bits) : code);
}

static inline uint16_t nx_f32_to_bf16(float x) {
  uint32_t bits = nx_private_bits(x), rounded = bits + 0x7FFF + (bits >> 16 & 1);
  return (uint16_t)((nx_private_is_nan(bits) ? (bits & 0x80000000u) | 0x7FC00000u : rounded) >> 16);
}

static inline uint8_t nx_f32_to_e4m3fn(float x) { return nx_private_to_e4m3fn(nx_private_bits(x)); }

static inline uint8_t nx_f32_to_e5m2(float x) {
  uint32_t bits = nx_private_bits(x), code = nx_private_encode(bits, 5, 2, 0x7C);
  return (uint8_t)(nx_private_is_nan(bits) ? code | 0x7E : code);
}

static inline uint8_t nx_f32_to_e2m1fn(float x) {
  uint32_t bits = nx_private_bits(x), code = nx_private_encode(bits, 2, 1, 7);
  return (uint8_t)(nx_private_is_nan(bits) ? 0 : code);
}

/* The nearest power of two from 2^-127 to 2^127, with ties going up. What is not positive is NaN. */
static inline uint8_t nx_f32_to_e8m0fnu(float x) {
  uint32_t bits = nx_private_bits(x), nearest = bits < 0x600000u ? 0 : (bits + 0x400000u) >> 23;
  return (uint8_t)(bits - 1 < 0x7F800000u ? (nearest < 0xFE ? nearest : 0xFE) : 0xFF);
}

static inline uint16_t nx_f64_to_f16(double x) { return nx_f32_to_f16(nx_private_to_odd(x)); }
static inline uint16_t nx_f64_to_bf16(double x) { return nx_f32_to_bf16(nx_private_to_odd(x)); }
static inline uint8_t nx_f64_to_e4m3fn(double x) { return nx_f32_to_e4m3fn(nx_private_to_odd(x)); }
static inline uint8_t nx_f64_to_e5m2(double x) { return nx_f32_to_e5m2(nx_private_to_odd(x)); }
static inline uint8_t nx_f64_to_e2m1fn(double x) { return nx_f32_to_e2m1fn(nx_private_to_odd(x)); }
static inline uint8_t nx_f64_to_e8m0fnu(double x) { return nx_f32_to_e8m0fnu(nx_private_to_odd(x)); }

/* From a narrow float: exact. */

static inline float nx_f16_to_f32(uint16_t code) {
  uint32_t infinity = ((uint32_t)code >> 15 << 31) | 0x7F800000u;
  uint32_t special = code & 0x3FF ? nx_private_f32_nan(code) : infinity;
  uint32_t finite = nx_private_decode(code, 5, 10);
  return nx_private_float((code & 0x7C00) == 0x7C00 ? special : finite);
}

static inline float nx_bf16_to_f32(uint16_t code) {
  uint32_t bits = (uint32_t)code << 16;
  return nx_private_float(nx_private_is_nan(bits) ? bits | 0x7FC00000u : bits);
}

static inline float nx_e4m3fn_to_f32(uint8_t code) {
  uint32_t sign = (uint32_t)code >> 7 << 31, finite = nx_private_decode(code, 4, 3);
  return nx_private_float((code & 0x7F) == 0x7F ? sign | 0x7FC00000u : finite);
}

static inline float nx_e5m2_to_f32(uint8_t code) {
  uint32_t special = ((uint32_t)code >> 7 << 31) | (code & 3 ? 0x7FC00000u : 0x7F800000u);
  uint32_t finite = nx_private_decode(code, 5, 2);
  return nx_private_float((code & 0x7C) == 0x7C ? special : finite);
}

static inline float nx_e2m1fn_to_f32(uint8_t code) {
  return nx_private_float(nx_private_decode(code & 15u, 2, 1));
}

static inline float nx_e8m0fnu_to_f32(uint8_t code) {
  uint32_t power = code == 0 ? 0x400000u : (uint32_t)code << 23;
  return nx_private_float(code == 0xFF ? 0x7FC00000u : power);
}

#endif
