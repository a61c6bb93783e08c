/* Casts standard input to standard output with nx_dtype.h, for conversions.py.
   Usage: header_cast FROM TO. A 4-bit element has a byte to itself. */

#include <stdio.h>

#include "nx_dtype.h"

#define PAIR(from, to, input, output, convert)                   \
  if (!strcmp(argv[1], from) && !strcmp(argv[2], to)) {          \
    for (input x; fread(&x, sizeof x, 1, stdin) == 1;) {         \
      output y = convert(x);                                     \
      if (fwrite(&y, sizeof y, 1, stdout) != 1) return 1;        \
    }                                                            \
    return 0;                                                    \
  }

#define FORMAT(name, tag, code)                       \
  PAIR("float32", name, float, code, nx_f32_to_##tag) \
  PAIR("float64", name, double, code, nx_f64_to_##tag) \
  PAIR(name, "float32", code, float, nx_##tag##_to_f32)

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  FORMAT("float16", f16, uint16_t)
  FORMAT("bfloat16", bf16, uint16_t)
  FORMAT("float8_e4m3fn", e4m3fn, uint8_t)
  FORMAT("float8_e5m2", e5m2, uint8_t)
  FORMAT("float8_e8m0fnu", e8m0fnu, uint8_t)
  FORMAT("float4_e2m1fn", e2m1fn, uint8_t)
  return 2;
}
