(** Where bytes are: the host, a GPU, or one opened file.

    A file computes nothing and allocates nothing. [copy] of one of its arrays
    gives a host array, and [get], [set] and [Ops] answer [Off_host]. *)

type t

val host : t
(** [host] is this process's memory, mapped files included. *)

val name : t -> string
(** [name d] is ["host"], ["cuda:0"] or ["file:PATH"]. *)

val equal : t -> t -> bool
(** [equal a b] is whether [a] and [b] are one device. *)
