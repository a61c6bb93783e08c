/* What the kernels are measured against. */

#include <caml/bigarray.h>
#include <nx_array.h>
#include <string.h>

/* The kernels are compiled for AVX2 where there is that, so the reference is too. */
#if defined(__x86_64__) && defined(__GLIBC__)
#define WIDEST __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST
#endif

value bench_memmove(value to, value from) {
  memmove(Caml_ba_data_val(to), Caml_ba_data_val(from), caml_ba_byte_size(Caml_ba_array_val(to)));
  return Val_unit;
}

WIDEST static void diffuse(float *restrict next, const float *restrict heat, long side, float rate) {
  memcpy(next, heat, side * sizeof(float));
  for (long y = 1; y < side - 1; y++) {
    const float *row = heat + y * side;
    float *out = next + y * side;
    out[0] = row[0];
    for (long x = 1; x < side - 1; x++) {
      float around = row[x - side] + row[x + side] + row[x - 1] + row[x + 1];
      out[x] = row[x] + rate * (around - 4 * row[x]);
    }
    out[side - 1] = row[side - 1];
  }
  memcpy(next + (side - 1) * side, heat + (side - 1) * side, side * sizeof(float));
}

value bench_diffuse(value next, value heat, value rate) {
  diffuse(Caml_ba_data_val(next), Caml_ba_data_val(heat), Caml_ba_array_val(next)->dim[0],
          (float)Double_val(rate));
  return Val_unit;
}

#define RUN 65536
static uint8_t packed[RUN / 2], unpacked[RUN];

/* Arguments that the compiler cannot see, as in a real kernel. */
static volatile int64_t first = 0, count = RUN;
static volatile int dtype = NX_INT4, bits = 4;
static uint8_t *volatile packed_at = packed, *volatile unpacked_at = unpacked;

value bench_sub_byte_run(value is_pack, value is_ours) {
  uint8_t *const bytes = packed_at, *const elements = unpacked_at;
  const int64_t n = count;
  if (Bool_val(is_ours) && Bool_val(is_pack)) {
    nx_sub_pack_run(bytes, bits, first, elements, n);
  } else if (Bool_val(is_ours)) {
    nx_sub_unpack_run(bytes, dtype, first, elements, n);
  } else if (Bool_val(is_pack)) {
    for (int64_t k = 0; k < n / 2; k++)
      bytes[k] = (uint8_t)((elements[2 * k] & 15) | elements[2 * k + 1] << 4);
  } else {
    for (int64_t k = 0; k < n / 2; k++) {
      const uint8_t byte = bytes[k];
      elements[2 * k] = (uint8_t)(((byte & 15) ^ 8) - 8);
      elements[2 * k + 1] = (uint8_t)(((byte >> 4) ^ 8) - 8);
    }
  }
  return Val_unit;
}
