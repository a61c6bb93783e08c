#include <caml/mlvalues.h>
#include <time.h>

value clock_nanoseconds(value unit) {
  (void)unit;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return Val_long(now.tv_sec * 1000000000L + now.tv_nsec);
}
