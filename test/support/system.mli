(** Files, processes and signals, for tests. *)

val read : string -> string
(** [read path] is the file's contents. *)

val with_file : string -> (string -> 'a) -> 'a
(** [with_file contents f] is [f path], on a file that has a folder to itself.
*)

val in_child : (unit -> unit) -> Unix.process_status * string
(** [in_child f] runs [f] in a forked process, for at most a minute, and is how
    that ended and its standard error. No domain may have been spawned. *)

val passes_in_child : (unit -> unit) -> unit
(** [passes_in_child f] fails the test unless [f] returns {!in_child}. *)

val interrupted : (unit -> unit) -> unit
(** [interrupted f] has a signal handler raise [Sys.Break] soon after [f]
    starts, and fails the test unless that ends [f]. *)

val collect : unit -> unit
(** [collect ()] finalises all that is unreachable. *)
