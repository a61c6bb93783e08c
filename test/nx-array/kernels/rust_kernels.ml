(* The kernels of rust/nx-array/examples/kernels. *)

type any = Nx_array.any
type answer = Nx_array.answer

external axpy : any -> float -> any -> any -> answer = "example_axpy"
external slices_axpy : any -> float -> any -> any -> answer = "slices_axpy"
external dot : any -> any -> any -> answer = "example_dot"
external stencil : any -> any -> answer = "example_stencil"
external difference : any -> any -> answer = "example_difference"
external shift : any -> any -> int -> answer = "example_shift"
external gather : any -> any -> any -> answer = "example_gather"
external histogram : any -> any -> answer = "example_histogram"
external double : any -> any -> answer = "example_double"
external panic_on_negative : any -> any -> answer = "example_panic_on_negative"
external total : any -> any array -> (answer, exn) result = "example_total"

external negate_through_dlpack : any -> (answer, exn) result
  = "example_negate_through_dlpack"

external firsts :
  any array -> any array -> float -> int -> bool -> float -> answer
  = "example_firsts_bytecode" "example_firsts"

external softmax : any -> any -> int -> answer = "example_softmax"
external median : any -> any -> int -> answer = "example_median"
external sin_and_gelu : any -> any -> any -> answer = "example_sin_and_gelu"

external reverse_and_least : any -> any -> any -> int -> answer
  = "example_reverse_and_least"

external unique : any -> (any, answer) result = "example_unique"
external permuted : any -> int array -> (any, answer) result
  = "example_permuted"
external statistic : any -> string -> (float, answer) result
  = "example_statistic"
external set_row : any -> any -> int -> (int, answer) result = "example_set_row"
