open Typed

let bitcast x = expr (Node.bitcast (node x))
let of_f32 x = bitcast x
let to_f32 x = bitcast x
let of_f64 x = bitcast x
let to_f64 x = bitcast x
let unsigned x = Node.unsigned (node x)
let as_unsigned op a b = Node.binary op (unsigned a) (unsigned b)
let unsigned_div a b = expr (Node.cast (type_of a) (as_unsigned Div a b))
let unsigned_rem a b = expr (Node.cast (type_of a) (as_unsigned Rem a b))
let unsigned_less a b = expr (as_unsigned Lt a b)
let unsigned_cast ty x = expr (Node.cast (untyped ty) (unsigned x))
