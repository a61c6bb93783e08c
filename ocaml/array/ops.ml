type ('v, 's) t = ('v, 's) Strided.t

(* The definitions in rust/ops. A test holds both lists to Rust's. *)
type op =
  | Add
  | Sub
  | Mul
  | Div
  | Minimum
  | Maximum
  | Neg
  | Abs
  | Sqrt
  | Round
  | Floor
  | Equal
  | Less
  | Where

type reduction = Sum | Min | Max | Argmax

external fill : ('v, 's) t -> 'v -> unit = "nx_ml_fill"

module Stubs = struct
  external cast :
    ('w, 'r) t option -> ('w, 'r) Dtype.t -> ('v, 's) t -> ('w, 'r) t option
    = "nx_ml_cast"

  (* The signature of this module ties the result's dtype to the inputs'. *)
  external elementwise :
    op -> ('w, 'r) t option -> Strided.any array -> ('w, 'r) t option
    = "nx_ml_elementwise"

  external reduce :
    reduction ->
    ('w, 'r) t option ->
    int array option * bool ->
    ('x, 'q) Dtype.t ->
    ('v, 's) t ->
    ('w, 'r) t option = "nx_ml_reduce"

  external concat : has_out:bool -> int -> ('v, 's) t array -> ('v, 's) t option
    = "nx_ml_concat"
end

(* A stub returns the array that it made, and nothing if it was given one. *)
let result out made = match made with Some a -> a | None -> Option.get out
let cast ?out dtype a = result out (Stubs.cast out dtype a)

let concat ?out ~axis pieces =
  let operands = Array.of_list (Option.to_list out @ pieces) in
  result out (Stubs.concat ~has_out:(Option.is_some out) axis operands)

let elementwise op out inputs = result out (Stubs.elementwise op out inputs)
let where ?out mask a b = elementwise Where out [| Any mask; Any a; Any b |]
let add ?out a b = elementwise Add out [| Any a; Any b |]
let sub ?out a b = elementwise Sub out [| Any a; Any b |]
let mul ?out a b = elementwise Mul out [| Any a; Any b |]
let div ?out a b = elementwise Div out [| Any a; Any b |]
let minimum ?out a b = elementwise Minimum out [| Any a; Any b |]
let maximum ?out a b = elementwise Maximum out [| Any a; Any b |]
let neg ?out a = elementwise Neg out [| Any a |]
let abs ?out a = elementwise Abs out [| Any a |]
let sqrt ?out a = elementwise Sqrt out [| Any a |]
let round ?out a = elementwise Round out [| Any a |]
let floor ?out a = elementwise Floor out [| Any a |]
let equal ?out a b = elementwise Equal out [| Any a; Any b |]
let less ?out a b = elementwise Less out [| Any a; Any b |]

let reduce reduction ?out ?axes ?(keep_dims = false) dtype a =
  let axes = Option.map Array.of_list axes in
  result out (Stubs.reduce reduction out (axes, keep_dims) dtype a)

let sum ?out ?axes ?keep_dims dtype a = reduce Sum ?out ?axes ?keep_dims dtype a

let min ?out ?axes ?keep_dims a =
  reduce Min ?out ?axes ?keep_dims (Strided.dtype a) a

let max ?out ?axes ?keep_dims a =
  reduce Max ?out ?axes ?keep_dims (Strided.dtype a) a

let argmax ?out ?axis ?keep_dims a =
  let axes = Option.map (fun axis -> [ axis ]) axis in
  reduce Argmax ?out ?axes ?keep_dims (Strided.dtype a) a
