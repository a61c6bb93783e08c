(** Kernels whose threads work in groups. *)

val transpose : Nx_array_kernel.kernel
(** [transpose] takes the output, the input, and the input's rows and columns.
    It needs groups of 8 by 8. *)
