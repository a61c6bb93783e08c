(** More operations on floats. *)

open Language

val erf : ([< real ] as 'a) expr -> 'a expr

val atomic : update -> ([< f32 | f64 ] as 'a) place -> 'a expr -> 'a expr
(** [atomic] is [Language.atomic] for floats. The order of a sum, and so its
    last bits, change from run to run. [Along.sum] has no such fault.

    @raise Invalid_argument for [And], [Or] and [Xor]. *)
