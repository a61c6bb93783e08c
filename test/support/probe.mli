(** What the library keeps private, for the tests. *)

val claims : Nx_array.Buffer.t -> int
(** [claims b] is the number of claims on [b]'s memory. *)

val live_bytes : unit -> int
(** [live_bytes ()] is the host memory that the library has not given back. *)

val abi : unit -> int list
(** [abi ()] is Rust's view of the C structs and constants. *)

val simulated_gpu : bytes:int -> Nx_array.Device.t
(** [simulated_gpu ~bytes] starts a GPU with that much memory, which runs the
    real schedules on the host, and only when something waits for them. *)

val gpu_fault : Nx_array.Device.t -> unit
(** [gpu_fault gpu] launches a kernel that makes [gpu] fail for good. *)

val enumerations : unit -> (string * (string * int) list) list
(** [enumerations ()] is each of Rust's enumerations that is also an OCaml
    variant, with the name and the number of each case. *)
