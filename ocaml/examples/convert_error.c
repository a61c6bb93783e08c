/* A kernel in C: how far apart two float arrays are, whatever their dtypes and layouts. */

#include <math.h>

#include <nx_array.h>

enum { BLOCK = 512 };

static int is_float(int dtype) {
  return (dtype >= NX_FLOAT64 && dtype <= NX_FLOAT4_E2M1FN) || dtype == NX_FLOAT8_E8M0FNU;
}

/* Widens a's elements p, p + step, ... The switch stays outside the loop. */
static void load(const nx_array *a, int64_t p, int64_t step, int64_t n, double *to) {
#define EACH(element)                                        \
  for (int64_t i = 0; i < n; i++, p += step) to[i] = element; \
  break
  switch (a->dtype) {
  case NX_FLOAT64: EACH(((const double *)a->base)[p]);
  case NX_FLOAT32: EACH(((const float *)a->base)[p]);
  case NX_FLOAT16: EACH(nx_f16_to_f32(((const uint16_t *)a->base)[p]));
  case NX_BFLOAT16: EACH(nx_bf16_to_f32(((const uint16_t *)a->base)[p]));
  case NX_FLOAT8_E4M3FN: EACH(nx_e4m3fn_to_f32(a->base[p]));
  case NX_FLOAT8_E5M2: EACH(nx_e5m2_to_f32(a->base[p]));
  case NX_FLOAT8_E8M0FNU: EACH(nx_e8m0fnu_to_f32(a->base[p]));
  default: EACH(nx_e2m1fn_to_f32((uint8_t)nx_sub_load(a->base, 4, p)));
  }
#undef EACH
}

/* Raises *worst to the largest |a[0] - a[1]| from `axis` inwards, starting at elements p and q.
   A NaN is never larger, so NaNs and equal infinities count for nothing. */
static void walk(const nx_array *a, const nx_loop *l, int axis, int64_t p, int64_t q, double *worst) {
  const int64_t extent = l->extent[axis], dp = l->step[0][axis], dq = l->step[1][axis];
  if (axis + 1 < l->rank) {
    for (int64_t i = 0; i < extent; i++) walk(a, l, axis + 1, p + i * dp, q + i * dq, worst);
    return;
  }
  double x[BLOCK], y[BLOCK], most = *worst;
  for (int64_t i = 0; i < extent; i += BLOCK) {
    const int64_t n = extent - i < BLOCK ? extent - i : BLOCK;
    load(&a[0], p + i * dp, dp, n, x);
    load(&a[1], q + i * dq, dq, n, y);
    for (int64_t j = 0; j < n; j++)
      if (fabs(x[j] - y[j]) > most) most = fabs(x[j] - y[j]);
  }
  *worst = most;
}

/* Stores the largest |x - y| in `worst`, a float64 array of rank 0. */
value convert_worst_error(value x, value y, value worst) {
  const nx_operand in[] = {
      {x, nx_array_dtype(x), 0}, {y, nx_array_dtype(y), 0}, {worst, NX_FLOAT64, 1}};
  if (!is_float(in[0].dtype) || !is_float(in[1].dtype)) return Val_int(NX_DECLINED);

  nx_array a[3];
  int answer = nx_read(3, in, a);
  if (answer != NX_OK) return Val_int(answer);

  nx_loop loop;
  answer = a[2].rank == 0 ? nx_coalesce(2, a, &loop) : NX_SHAPE;
  if (answer == NX_OK) {
    double most = 0;
    nx_release_lock();
    walk(a, &loop, 0, loop.first[0], loop.first[1], &most);
    nx_acquire_lock();
    ((double *)a[2].base)[a[2].offset] = most;
  }
  nx_done(3, a);
  return Val_int(answer);
}
