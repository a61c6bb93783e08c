(** Where bytes are: the host, a GPU, or one opened file.

    A file computes nothing and allocates nothing. [copy] of one of its arrays
    gives a host array, and [get], [set] and [Ops] answer [Off_host]. *)

type t

val host : t
(** [host] is this process's memory, mapped files included. *)

val cuda_count : unit -> int
(** [cuda_count ()] is the number of NVIDIA GPUs. The driver is loaded at run
    time, and it is 0 without one. Kernels also need NVRTC: without that, the
    first one is [Sys_error], which says what to install. *)

val cuda : int -> t
(** [cuda i] is GPU [i], from 0. Work on its arrays is asynchronous: whatever
    needs the result waits for it, as does [Buffer.wait]. [get], [set] and host
    kernels answer [Off_host] for them.

    @raise Invalid_argument with the cause, if there is no such GPU.
    @raise Sys_error if it cannot be started, as when another process has it. *)

val cuda_index : t -> int option
(** [cuda_index d] is [Some i] if [d] is [cuda i]. *)

val name : t -> string
(** [name d] is ["host"], ["cuda:0"] or ["file:PATH"]. The path is empty if [d]
    came from a buffer that was dead or held exclusively. *)

val equal : t -> t -> bool
(** [equal a b] is whether [a] and [b] are one device. *)

val release_cache : t -> unit
(** [release_cache d] runs a full collection, and gives back all the memory that
    the library keeps on [d] for reuse, so that another library can have it. It
    waits for a GPU's pending kernels. Once 3 MiB is idle, it goes back by
    itself within about two seconds, unless the GPU is busy.

    @raise Nx_array.Lost if the GPU has failed. *)
