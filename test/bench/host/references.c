/* What the library is measured against, and a kernel that only passes the door. */

#include <string.h>

#include <caml/bigarray.h>
#include <nx_array.h>

value bench_memmove(value dst, value src, value bytes) {
  memmove(Caml_ba_data_val(dst), Caml_ba_data_val(src), Long_val(bytes));
  return Val_unit;
}

/* The least that claiming and releasing so many operands can cost. */
value bench_atomic_updates(value operands) {
  static struct { _Alignas(64) long claims; } counters[NX_MAX_OPERANDS];
  for (long k = 0; k < Long_val(operands); k++) __atomic_fetch_add(&counters[k].claims, 1, __ATOMIC_ACQUIRE);
  for (long k = 0; k < Long_val(operands); k++) __atomic_fetch_sub(&counters[k].claims, 1, __ATOMIC_RELEASE);
  return Val_unit;
}

value bench_door(value z, value x, value y) {
  nx_operand operands[] = {{z, NX_FLOAT32, 1}, {x, NX_FLOAT32, 0}, {y, NX_FLOAT32, 0}};
  nx_array arrays[3];
  nx_loop loop;
  int answer = nx_read(3, operands, arrays);
  if (answer != NX_OK) return Val_int(answer);
  answer = nx_coalesce(3, arrays, &loop);
  nx_done(3, arrays);
  return Val_int(answer);
}
