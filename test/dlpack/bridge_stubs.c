/* Lets Python send a line to bridge.ml, and read its answer. */

#include <caml/alloc.h>
#include <caml/callback.h>

/* The answer lasts until the next call. */
const char *ask(const char *line) {
  static char *arguments[] = {"bridge", NULL};
  static const value *answer;
  if (answer == NULL) {
    caml_startup(arguments);
    answer = caml_named_value("answer");
  }
  value argument = caml_copy_string(line);
  return String_val(caml_callback(*answer, argument));
}
