(** Scopes that hold native resources, such as claims. *)

type t

val run : (t -> 'a) -> 'a
(** [run f] is [f scope]. Whatever the stubs put in [scope] is released when [f]
    returns or raises, or, if an effect abandons [f], when [scope] is collected.
*)
