(** Making OCaml's stack grow while a kernel's frames are on it. OCaml 5.3 then
    follows frame pointers, if it has them, through those frames: see
    build_stubs.sh. *)

val from_small : (unit -> 'a) -> 'a
(** [from_small f] runs [f] in a new fiber, whose stack is small. *)

val break : Sys.signal_behavior
(** [break] outgrows such a stack, and then raises [Sys.Break]. *)
