(** Seeded, well-typed kernels whose every result is exactly defined. *)

val make : Random.State.t -> Nx_array_kernel.kernel
(** [make random] depends on nothing but [random]. *)

val run : Kit.launcher -> Nx_array_kernel.kernel -> float array
(** [run launch kernel] is all that [kernel] writes, from fixed inputs. *)
