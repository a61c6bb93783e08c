(** Files, processes and signals, for tests. *)

val read : string -> string
(** [read path] is the file's contents. *)

val write : ?permissions:int -> string -> string -> unit
(** [write path contents] makes or replaces a file. *)

val with_file : string -> (string -> 'a) -> 'a
(** [with_file contents f] is [f path], on a file that has a folder to itself.
*)

val in_child : (unit -> unit) -> Unix.process_status * string
(** [in_child f] runs [f] in a forked process, for at most a minute, and is how
    that ended and its standard error. No domain may have been spawned. *)

val passes_in_child : (unit -> unit) -> unit
(** [passes_in_child f] fails the test unless [f] returns {!in_child}. *)

val in_processes : int -> (int -> unit) -> unit
(** [in_processes n f] runs [f 0] to [f (n - 1)] at once, each in a forked
    process, and fails the test unless all return within two minutes. *)

val in_domains : int -> (int -> unit) -> unit
(** [in_domains n f] runs [f 0] to [f (n - 1)] at once, each in a domain, and
    raises what one of them raises. *)

val status : string -> int
(** [status key] is the first number on that line of [/proc/self/status].

    @raise Sys_error if the system has no such file. *)

val peak_mib : unit -> float
(** [peak_mib ()] is the process's peak resident memory, from {!status}. *)

val another_user : int
(** [another_user] is a user and group id that root's tests may use. *)

val as_root : string -> (unit -> unit) -> unit
(** [as_root] is {!Check.test} if the user is root, and else reports a skip. *)

val interrupted : (unit -> unit) -> unit
(** [interrupted f] has a signal handler raise [Sys.Break] soon after [f]
    starts, and fails the test unless that ends [f]. *)

val collect : unit -> unit
(** [collect ()] finalises all that is unreachable. *)

val live_bytes : unit -> int
(** [live_bytes ()] is {!Probe.live_bytes}, after {!collect}. *)

val with_opened :
  ('v, 's) Nx_array.t -> (string -> ('v, 's) Nx_array.t -> 'a) -> 'a
(** [with_opened a f] calls [f] on the path of a file that holds [a]'s buffer,
    and on [a] there. *)

val eventually : string -> (unit -> bool) -> unit
(** [eventually claim holds] polls, for what another thread does just after it
    has woken this one. It fails with [claim] unless [holds ()] comes true. *)
