(** What both examples do with their command lines. *)

val run :
  usage:string ->
  (Arg.key * Arg.spec * Arg.doc) list ->
  (Nx_array.Device.t -> string -> string -> unit) ->
  unit
(** [run ~usage options main] parses [options] and [--gpu], and calls [main] on
    the device and the two other arguments. If that fails on its input, it
    prints why, and exits with 1. *)

val positive : int ref -> Arg.spec
(** [positive r] is an option that sets [r] to a positive integer. *)
