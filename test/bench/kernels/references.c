/* What the kernels are measured against. */

#include <caml/bigarray.h>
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
