let erf x = Language.intrinsic "erf" [ x ]

(* The types that it is given here are phantoms. Rust checks the real ones. *)
let atomic update ({ stored; seen_as } : _ Node.place) x =
  Typed.(expr
    (node (Language.atomic update { stored; seen_as } (expr (node x)))))
