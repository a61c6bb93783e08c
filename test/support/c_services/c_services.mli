(** C code that uses the services of [nx_array.h]. *)

type outcome = Total of int | Answer of Nx_array.answer | Raised of exn

val try_read : Nx_array.any array -> outcome
(** [try_read arrays] sums contiguous [Int16] arrays with the lock released. *)

val try_read_each : Nx_array.any array -> outcome
(** [try_read_each] is {!try_read} for any number of arrays. *)

val visits : int -> int -> int array
(** [visits outer inner] counts the calls for each index, when each of [outer]
    parallel tasks runs [inner] parallel tasks. *)

val meet : int -> bool
(** [meet n] is whether [n] parallel tasks were all running at some moment. *)

val threads : unit -> int
(** [threads ()] is [nx_threads ()]. *)

val versions : unit -> int * int
(** [versions ()] is the header's version and the library's. *)

val wrap : int -> bool -> Nx_array.Buffer.t
(** [wrap length writable] is bytes from [malloc], each holding 42. *)

val wrap_static : unit -> Nx_array.Buffer.t
(** [wrap_static ()] is the constant ["static"], which has no release. *)

val releases : unit -> int
(** [releases ()] is how many times {!wrap}'s bytes have been released. *)
