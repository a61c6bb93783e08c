(** Runs a kernel's Metal text on the host, through clang. *)

val is_available : unit -> bool
(** [is_available ()] is whether there is a clang, of version 14 or later. *)

val launch : Kit.launcher
(** [launch] binds the buffers as the source's table says. It fails the test if
    the text does not compile. *)

val launch_edited : (string -> string) -> Kit.launcher
(** [launch_edited edit] is {!launch} on the text after [edit]. *)

val replace : string -> by:string -> string -> string
(** [replace part ~by text] replaces each [part]. *)
