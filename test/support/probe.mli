(** What the library keeps private, for the tests. *)

val claims : Nx_array.Buffer.t -> int
(** [claims b] is the number of claims on [b]'s memory. *)

val live_bytes : unit -> int
(** [live_bytes ()] is the host memory that the library has not given back. *)

val abi : unit -> int list
(** [abi ()] is Rust's view of the C structs and constants. *)
